"""The README and the package's units, on Debian as it comes."""
import unittest

import guest

SERVER = """[Service]
ExecStart=/usr/bin/memcached -u nobody -l 127.0.0.1
"""
LOAD = """[Service]
ExecStart=/bin/sh -c 'yes "get key" | nc 127.0.0.1 11211 >/dev/null'
Restart=always
RestartSec=1
"""


class Package(unittest.TestCase):
    def setUp(self):
        self.root = guest.User(0)
        self.root.run(f"""
            /package/postinst configure
            echo "{SERVER}" >/run/systemd/system/cache.service
            cat >/run/systemd/system/load.service <<'END'\n{LOAD}END
            systemctl daemon-reload""").check()
        self.addCleanup(self.root.run, "systemctl stop load cache ringprofd")

    def test_the_first_answers_of_the_readme(self):
        reply = self.root.run("""
            systemctl start cache load
            await sh -c 'netstat -tn | grep -q 11211.*ESTABLISHED'
            ringprof attach memcached --for 3s --json""").json()
        self.assertLessEqual({"memcached", "[kernel]"}, {hit["module"] for hit in reply["hits"]})
        tree = guest.run("RINGPROF_OUTPUT=hello.ringprof hello; ringprof tree hello.ringprof")
        self.assertRegex(tree.check().output, r"(?m)^request .* 100 .*\n  flush .* 10 ")

    def test_the_units_keep_a_service_attached_and_serve_a_host(self):
        self.root.run("""
            systemctl enable -q --now ringprofd
            await test -S /run/ringprof/query.sock
            systemctl start cache load ringprof-attach@cache
            await sh -c 'ringprof hits memcached --by module | grep -q "% .*libc.so"' ||
                { journalctl -u ringprof-attach@cache >&2; false; }""").check()
        user = guest.User()
        user.run("hello; await ringprof report hello").check()
        scopes = user.run("ringprof report hello --json").json()["scopes"]
        self.assertEqual({scope["name"]: scope["calls"] for scope in scopes},
                         {"request": 100, "flush": 10})

    def test_a_root_without_the_right_is_told_which_it_is(self):
        result = self.root.run("""
            sleep 60 &
            /usr/bin/setpriv --bounding-set=-sys_admin ringprof attach $! --for 1s""")
        self.assertIn("CAP_SYS_ADMIN", result.errors, result)
