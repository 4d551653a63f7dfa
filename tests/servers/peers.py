"""memcached as gcov sees it."""
import getpass
import json
import signal
import subprocess

from harness import SOURCE
from memcached import Memcached

BUILT = SOURCE / "build/memcached"


class Peers(Memcached):
    def test_calls_of_every_function_agree_with_gcov(self):
        if getpass.getuser() != (BUILT / "hooks").owner():
            self.skipTest("the server writes its counters into the build")
        for file in (BUILT / "hooks").glob("*.gcda"):
            file.unlink()
        server = self.memcached("hooks", output=self.output)
        self.drive(server, 2000).finish()
        server.signal(signal.SIGUSR1)  # This way it stops its threads before it exits.
        server.finish()
        theirs = {}
        for line in subprocess.check_output(["gcov", "--json-format", "--stdout",
                                             *(BUILT / "hooks").glob("*.gcda")],
                                            cwd=BUILT / "hooks", text=True).splitlines():
            for file in json.loads(line)["files"]:
                for function in file["functions"]:
                    theirs[function["name"]] = \
                        theirs.get(function["name"], 0) + function["execution_count"]
        ours = {name: scope["calls"] + scope["open"] for name, scope in self.scopes().items()}
        theirs = {name: count for name, count in theirs.items() if count}
        print(f"\n{len(theirs)} functions, {sum(theirs.values()):,} calls")
        self.assertGreater(len(theirs), 100)
        self.assertEqual({name: ours.get(name) for name in theirs}, theirs)
