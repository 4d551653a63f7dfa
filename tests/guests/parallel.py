"""Lets unittest run its cases side by side, since ours mostly wait for other processes."""
import unittest
from concurrent.futures import ThreadPoolExecutor, as_completed


class Recording:
    """Stands in for the result while a case runs, so that each is reported in one piece."""

    def __init__(self):
        self.calls = []

    def __getattr__(self, name):
        return lambda *arguments: self.calls.append((name, arguments))


def record(case):
    recording = Recording()
    case.run(recording)
    return recording.calls


class ParallelSuite(unittest.BaseTestSuite):
    """Runs no fixtures of classes or modules."""

    def __init__(self, cases, jobs):
        super().__init__(cases)
        self.jobs = jobs

    def run(self, result):
        pool = ThreadPoolExecutor(self.jobs)
        try:
            for done in as_completed([pool.submit(record, case) for case in self]):
                for name, arguments in done.result():
                    getattr(result, name)(*arguments)
                if result.shouldStop:
                    break
        finally:
            pool.shutdown(cancel_futures=True)
        return result
