// A Go program that calls C. Usage: cgo work|nil|fault
package main

/*
#include <stdlib.h>
#include <string.h>

static unsigned long churn(unsigned long seed)
{
    size_t bytes = 1024 + seed % 60000;
    unsigned char *volatile block = malloc(bytes);
    memset(block, (int)seed, bytes);
    for (size_t i = 0; i < bytes; i += 8)
        seed = seed * 31 + block[i];
    free(block);
    return seed;
}

static int load(int *volatile address)
{
    return *address;
}
*/
import "C"

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

type link struct {
	next  *link
	value uint64
}

// Goroutines keep the garbage collector busy and call C, so the runtime preempts them by signals.
func compute(rounds int) (sum uint64) {
	const goroutines = 8
	results := make(chan uint64)
	for i := uint64(0); i < goroutines; i++ {
		go func(value uint64) {
			for round := 0; round < rounds; round++ {
				var list *link
				for j := uint64(0); j < 500; j++ {
					list = &link{list, value + j}
				}
				for ; list != nil; list = list.next {
					value = value*33 + list.value
				}
				value = uint64(C.churn(C.ulong(value + uint64(round))))
			}
			results <- value
		}(i)
	}
	for i := 0; i < goroutines; i++ {
		sum += <-results
	}
	return sum
}

//go:noinline
func follow(list *link) (value uint64, problem interface{}) {
	defer func() { problem = recover() }()
	return list.value, nil
}

func work() {
	fmt.Println("sum", compute(8000))
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR2)
	fmt.Println("kill", syscall.Kill(os.Getpid(), syscall.SIGUSR2), <-signals)
	output, err := exec.Command("sh", "-c", "echo child; exit 3").Output()
	fmt.Printf("%q %v\n", output, err)
}

func recoverFromNil() {
	problems := map[string]int{}
	for i := 0; i < 500; i++ {
		compute(10)
		_, problem := follow(nil)
		problems[fmt.Sprint(problem)]++
	}
	fmt.Println(problems)
}

func main() {
	switch os.Args[1] {
	case "work":
		work()
	case "nil":
		recoverFromNil()
	case "fault":
		fmt.Println("sum", compute(4000))
		fmt.Println(C.load(nil))
	}
}
