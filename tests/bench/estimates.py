"""How true the estimates are at the default budget."""
import time

from harness import SEED, paths_of, scopes_of
from tables import against, heading, row, scratch
from truth import LIMITS, LOADS, Trial

ROUNDS = 3
SECONDS = 10


def loads():
    heading(f"the worst of {ROUNDS} runs of {SECONDS} s, in points or %", *LIMITS,
            "intervals that hold", "untimed")
    row("target", *LIMITS.values(), "9 of 10", "")
    for load in LOADS:
        trials = []
        for turn in range(ROUNDS):
            with scratch() as case:
                trials.append(Trial(case, load, 1000 * SECONDS, SEED + turn))
        held = [holds for trial in trials for holds in trial.intervals()]
        nodes = [node for trial in trials for node in trial.tree["nodes"]]
        worst = {kind: max(trial.errors()[kind] for trial in trials) for kind in LIMITS}
        row(load, *(f"{worst[kind]:.1f}" + (", MISSED" if worst[kind] > limit else "")
                    for kind, limit in LIMITS.items()), f"{sum(held)} of {len(held)}",
            f"{sum(n['untimed'] for n in nodes) / sum(n['calls'] for n in nodes):.0%}")


def load_memcached(case, servers):
    """All at once on one core, with their loads on the other. Gives each one's own counts."""
    drivers = [case.drive(server, 0, ["taskset", "-c", "1"]) for server in servers]
    time.sleep(SECONDS)
    for driver in drivers:
        driver.finish()
    return [case.counters(server) for server in servers]


def shares_of(tree):
    return {(path, field): node[field] / tree["total_ns"] for path, node in paths_of(tree).items()
            for field in ("total_ns", "self_ns")}


def gap_to_exact(**settings):
    """The largest difference in a share between an `exact` server and one with these settings."""
    pin = ["taskset", "-c", "0"]
    with scratch() as first, scratch() as second:
        first.daemon()
        second.daemon()
        servers = [first.memcached(prefix=pin, budget="exact"),
                   second.memcached(prefix=pin, **settings)]
        load_memcached(first, servers)
        exact, other = (shares_of(case.ask("tree", server.pid))
                        for case, server in zip((first, second), servers))
        return max(100 * abs(other.get(key, 0) - share) for key, share in exact.items())


def memcached():
    heading(f"memcached, the worst of {ROUNDS} runs of {SECONDS} s", "measured", "target")
    shares, noise, calls = [], [], []
    for _ in range(ROUNDS):
        shares.append(gap_to_exact())
        noise.append(gap_to_exact(budget="exact"))
        with scratch() as case:
            case.daemon()
            server = case.memcached("sleds")
            case.await_state(server.pid)
            case.cli("enable", server.pid, "*")
            (counters,) = load_memcached(case, [server])
            scopes = scopes_of(case.ask("report", server.pid))
            calls += [100 * abs(scopes[name]["calls"] / count - 1)
                      for name, count in counters.items() if name in scopes]
    row("shares against `exact`, points", *against(max(shares), 5, 1))
    row("the same for a second `exact` server", f"{max(noise):.1f}", "-")
    row("calls with `enable '*'` against its own counters, %", *against(max(calls), 10, 1))


def estimates():
    loads()
    memcached()
