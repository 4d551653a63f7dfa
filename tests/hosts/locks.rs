//! A thread in each kind of wait that Rust's library has. It ends with its input.
use std::sync::{Condvar, Mutex, RwLock};
use std::thread;

// Its data would pass for the owner and the users of a mutex of glibc's.
static HELD: Mutex<[u32; 8]> = Mutex::new([1, 1, 0, 0, 0, 0, 0, 0]);
static FREE: Mutex<()> = Mutex::new(());
static WRITTEN: RwLock<()> = RwLock::new(());
static READ: RwLock<()> = RwLock::new(());
static CONDITION: Condvar = Condvar::new();

fn start(name: &str, wait: fn()) {
    thread::Builder::new().name(name.into()).spawn(wait).unwrap();
}

fn main() {
    let _held = (HELD.lock(), WRITTEN.write(), READ.read());
    // Its word then has the value of a contended mutex.
    CONDITION.notify_one();
    CONDITION.notify_one();
    start("mutex", || drop(HELD.lock()));
    start("read", || drop(WRITTEN.read()));
    start("write", || drop(READ.write()));
    start("condition", || drop(CONDITION.wait(FREE.lock().unwrap())));
    start("park", thread::park);
    println!("ready");
    let _ = std::io::stdin().read_line(&mut String::new());
}
