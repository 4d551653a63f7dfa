//! A Rust program with threads. Usage: threads work|overflow|panic|abort
use std::collections::BTreeMap;
use std::process::{self, Command};
use std::{env, ptr, thread};

fn churn(mut value: u64, rounds: u64) -> u64 {
    let mut blocks = BTreeMap::new();
    for round in 0..rounds {
        let block = vec![value as u8; 64 + (value % 8000) as usize];
        value = block.iter().fold(value ^ round, |sum, &byte| {
            sum.wrapping_mul(31).wrapping_add(byte.into())
        });
        blocks.insert(value % 512, block);
    }
    value ^ blocks.len() as u64
}

fn compute(rounds: u64) -> u64 {
    let workers: Vec<_> = (0..4)
        .map(|seed| thread::spawn(move || churn(seed, rounds)))
        .collect();
    workers
        .into_iter()
        .fold(0, |sum, worker| sum ^ worker.join().unwrap())
}

/// The volatile read after the call keeps the optimiser from making this a loop.
fn descend(depth: u64) -> u64 {
    let frame = [depth; 64];
    if depth == u64::MAX {
        return 0;
    }
    descend(depth + 1) ^ unsafe { ptr::read_volatile(&frame) }[7]
}

fn named(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.into())
}

fn main() {
    println!("sum {}", compute(20_000));
    match env::args().nth(1).as_deref() {
        Some("work") => {
            let child = Command::new("sh").args(["-c", "exit 3"]).status();
            println!("child {:?}", child.unwrap().code());
        }
        Some("overflow") => {
            let worker = named("deep").spawn(|| descend(0)).unwrap();
            println!("{:?}", worker.join().ok());
        }
        Some("panic") => {
            let worker = named("worker").spawn(|| panic!("in a thread")).unwrap();
            println!("caught {}", worker.join().is_err());
            panic!("in main");
        }
        Some("abort") => process::abort(),
        _ => process::exit(2),
    }
}
