import random

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ssh_mcp_server.results.redact import MASK, MAX_REMEMBERED, memory_for, redact

pytestmark = pytest.mark.quick

BUILT_IN = ("secrets",)


@pytest.fixture(autouse=True)
def nothing_is_remembered():
    memory_for.cache_clear()


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("./.env:3:DB_PASSWORD=§\r\nPORT=1", "two words"),
        ("export AWS_SECRET_ACCESS_KEY='§'", "a/b+c"),
        ('{"apiKey": "§", "user": "ann"}', r"x\"y"),
        ("  password: §\n  user: ann", "p(ss"),
        ("PrivateKey = §", "aGk="),
        ("define( 'DB_PASSWORD', '§' );", "it"),
        ("postgres://ann:§@db/app", "p@ss"),
        ("> Authorization: Bearer §", "abc.def"),
        ("app --password § --verbose", "abc"),
        ("enable secret 5 §", "abc"),
        ("root:§:19000:0", "$6$salt$" + "a" * 40),
        ("found § here", "ghp_" + "a" * 36),
        ("found § here", "AKIA" + "A" * 16),
        ("12:00:01 x\npassword = §", "two words"),
        ("error.yml:3:  admin password: §", "two words"),
        ("INFO new token: § expires soon", "abc1"),
        ("Jan 2 10:00:01 app[7]: got token: § from ann", "Bearer abc"),
        ('"GET /reset?token=§&u=5 HTTP/1.1" 502', "abc123"),
        ('"GET /?u=5&access_token=§ HTTP/1.1" 502', "abc123"),
        ("mysql -u root -p§ app", "S3cretPw"),
        ("/usr/bin/mysqldump -p'§' app", "two words"),
        ("SENTRY_DSN=https://§@host/1", "0a" * 16),
        ("3:requirepass §", "abc"),
        ("     3\trequirepass §", "abc"),
        ("machine h login u password §", "abc"),
        ("curl -s -u admin:§ http://h", "abc"),
        ("<dbPassword>§</dbPassword>", "a b"),
        (r'"inner": "{\"password\": \"§\"}"', "abc"),
        ('"tokens": [§], "n": 1', '"abc", "def"'),
        ('"Env":["DB_PASSWORD=§","A=b"]}', "a b"),
        ("{user: a, password: §, port: 5}", "a,b"),
        ("passphrase: '§'", "it''s x"),
        ("  token: >-\n§\n  port: 5", "    abc"),
        ("7-- secret: |\n§\n9-  port: 5", "8-    a: b"),
        ("     1\tapi_keys:\n§\n     3\tport: 5", "     2\t- abc"),
        ("client_secret:\r\n§\r\nport: 5", "  abc"),
        ("- name: DB_PASSWORD\n  value: §\n- name: PORT\n  value: 5", "a b"),
        ('{"name": "API_TOKEN", "value": §}', '"abc"'),
        ("postgres://ann:§@db/app?mail=a@b", "a/b+c"),
        ('dsn := "ann:§@tcp(db:3306)/app"', "p@ss:1"),
        ("db.internal:5432:*:ann:§\n", r"a\:b"),
        ("/root/.pgpass:2:*:*:*:ann:§", "abc"),
        ("redis-cli -h db -a § ping", "abc"),
        ("mongodump -u ann -p '§' --db app", "a b"),
        ("docker login -u ann -p § registry", "abc"),
        ('[\n  "--password",\n  §,\n  "--port"\n]', '"abc"'),
        ("args:\n- --db-password\n- §\n- --port", "abc"),
        ("data:\n  url: §\nkind: Secret\n---\ndata:\n  a: b\nkind: ConfigMap\n", "YWJj"),
        ("kind: Secret\nmetadata:\n  name: a\nstringData:\n  conf: |\n    §\ntype: x", "a b"),
        ("- data:\n    a: b\n  kind: ConfigMap\n- data:\n    c: §\n  kind: Secret", "YWJj"),
        ('{"data": {\n "url": "§"\n },\n "kind": "Secret"}', "YWJj"),
        ("SMTP_PW=§\nSTRIPE_KEY=§\nSSH_PUBLIC_KEY=x\nSSL_KEY=/etc/a.key", "abc"),
        ("https://hooks.slack.com/services/§ ", "T01/B02/" + "a" * 24),
        ("https://discord.com/api/webhooks/§", "123/" + "a" * 60),
        ("TRACE_DSN=https://§@host/1", "Zx9" + "q" * 19),
        ("Set-Cookie: PHPSESSID=§; path=/", "a1" * 13),
        ("Cookie: theme=dark; connect.sid=§", "s%3A" + "a" * 20),
        ("CREATE USER ann IDENTIFIED BY '§';", "a b"),
        ("gitlab_rails['smtp_password'] = '§'", "a b"),
        ('<add key="ApiKey" value="§" />', "a b"),
        ("account a\npassword §\n", "abc"),
        ("machine h\nlogin u\npassword § account a", "abc"),
        ("é İ \udc80\nPASSED\nsnmp-server community § ro\nnext", "abc"),
        ("rocommunity §", "abc"),
        ("key-string §", "abc"),
        ("wpa_psk=§\nDB_PW=§\nAUTH_SALT=§\n//r/:_auth=§", "abc"),
        ("mariadb -p§\nsshpass -p § ssh\nsqlcmd -P §\nipmitool -P §", "abc"),
        ("mosquitto_sub -P §\nldapsearch -w §\nsmbclient -U ann%§\nu:§@unix(/s)/app", "abc"),
        ('ConvertTo-SecureString "§" -AsPlainText', "a b"),
        (f"remember_me=§\nwordpress_logged_in_{'0' * 32}=§", "a1" * 13),
        ("bot12345678:§", "AA" + "b" * 33),
        ("keytool -list -storepass § -v", "abc"),
        ('key "rndc" { secret "§"; };', "abc"),
        ("gpg --batch --passphrase § -d a.gpg", "Zq7vK2mX"),
        ("cookie=§;", "eyJ" + "a" * 9 + "." + "b" * 9 + ".c"),
    ],
)
def test_only_the_secret_is_masked(form, secret):
    masked = redact(form.replace("§", secret), BUILT_IN)
    assert masked == form.replace("§", MASK)


@pytest.mark.parametrize(
    "text",
    [
        "PWD=/home/ann\nOLDPWD=/",
        "PasswordAuthentication no",
        "passwd: files systemd\n/etc/passwd:root:x:0:0",
        "Failed password for root from 192.0.2.1",
        "token = read_token(path)\npassword: ${DB_PASSWORD}\npassword:\n  file: x",
        "http://host:8080/a@b docker://nginx:1.27@sha256:00 http://[::1]:80/a@b",
        "invalid token: signature has expired",
        'password  required  pam_unix.so\nsecret "db" not found',
        "daemon:*:19000:0:99999:7:::\nXDG_SESSION_ID=3\nPASS: test_login",
        "docker run --name mongo -p 27017:27017 mongo; app --password --verbose",
        "ERROR failed to refresh token: connection refused to 127.0.0.1:47189",
        "ERROR reading secret: permission denied on /run/secrets/db",
        "mysql -u root -p app; find . -name mysql -print; docker run --name mysql -p3306:3306",
        "a.pem:-----BEGIN PRIVATE KEY-----\nb.pem:-----BEGIN PRIVATE KEY-----\n",
        "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n",
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text, BUILT_IN) == text


@pytest.mark.parametrize("form", ["OpenSSH", "PKCS8", "TraditionalOpenSSL"])
def test_a_private_key_is_masked_even_if_one_end_is_cut_off(form):
    key = ec.generate_private_key(ec.SECP384R1()).private_bytes(
        serialization.Encoding.PEM,
        getattr(serialization.PrivateFormat, form),
        serialization.NoEncryption(),
    )
    lines = key.decode().splitlines()
    ways = [["\\n".join(lines)]]
    for prefix in ("", "id:{}:", "{}-", "{:6}\t", "Jan 2 app[{}]: "):
        whole = [prefix.format(number) + line for number, line in enumerate(lines)]
        ways += [whole, whole[:-2], whole[2:], whole[1:-2]]
    for shown in [*ways, lines[1:-1]]:
        for newline in ("\n", "\r\n"):
            masked = redact(newline.join(shown), BUILT_IN)
            assert [line for line in lines[1:-1] if line in masked] == []
            assert masked.count("\n") == len(shown) - 1


@pytest.mark.parametrize(
    ("command", "patterns"),
    [
        ("echo API_TOKEN=§; touch a", BUILT_IN),
        ("A_TOKEN=§ B_TOKEN='§' make&&password=§|tee a", BUILT_IN),
        ('TOKEN=§$(touch a) SECRET="§`touch b`" PSK=$(touch c)', BUILT_IN),
        ("grep -c token= log; TOKEN= make", BUILT_IN),
        ("echo 'token='; touch a; echo ''", BUILT_IN),
        ("ssh db TOKEN='§ touch a'", BUILT_IN),
        ("app --password §;touch a; mysql -p§>b", BUILT_IN),
        ("cat > a <<END\npassword = §\nEND\ntouch b", BUILT_IN),
        (": -----BEGIN PRIVATE KEY-----\nuptime\n: -----END PRIVATE KEY-----", BUILT_IN),
        ("pin=§ make; pin=§\ntouch a", (r"(?s)pin=(?P<secret>.*)",)),
    ],
)
def test_a_mask_never_covers_a_command(command, patterns):
    masked = redact(command.replace("§", "x1y2"), patterns, is_command=True)
    assert masked == command.replace("§", MASK)


@pytest.mark.parametrize("value", ["hunter2", "p@ssword", "correct-horse-battery", "xKqPzRtw"])
def test_a_value_that_was_masked_once_stays_masked(value):
    assert redact(value, BUILT_IN) == value
    redact(f"PGPASSWORD={value} psql", BUILT_IN)
    assert redact(f"a\n{value}\n-x{value}", BUILT_IN) == f"a\n{MASK}\n-x{MASK}"
    assert redact(value, BUILT_IN, is_command=True) == value


@pytest.mark.parametrize(
    "value",
    ["postgres", "self.dbPassword", "3600", "86400s", "10.0.0.1", "/data/key", "$DB_PW", "******"],
)
def test_a_commonplace_value_is_masked_only_beside_its_name(value):
    assert redact(f"token: {value}\n{value}", BUILT_IN) == f"token: {MASK}\n{value}"


def test_the_memory_is_bounded_and_one_flood_does_not_empty_it():
    redact("password=first-1", BUILT_IN)
    redact("".join(f"token=flood-{n}\n" for n in range(2 * MAX_REMEMBERED)), BUILT_IN)
    assert redact("first-1", BUILT_IN) == MASK
    for number in range(MAX_REMEMBERED):
        redact(f"token=later-{number}", BUILT_IN)
    assert redact("first-1", BUILT_IN) == "first-1"


def test_a_command_keeps_no_key_and_no_value_that_a_pattern_spells_out():
    key = f"-----BEGIN PRIVATE KEY-----\n{'a' * 64}\nbb==\n-----END PRIVATE KEY-----"
    assert redact(key, BUILT_IN, is_command=True).split("\n")[1:3] == [MASK, MASK]
    assert redact("a Key 'b' c", ("Key .+",), is_command=True) == f"a {MASK} c"


def test_patterns_may_overlap_span_lines_or_name_the_secret():
    assert redact("abcd", ("abc", "bcd", "x*")) == MASK
    assert redact("pin 12", (r"pin (?P<secret>\d+)",)) == f"pin {MASK}"
    rng = random.Random(1)
    pieces = ["a", "b", "\n", "\r\n", " ", "token=", '"', "://", ":", "@"]
    for _ in range(2000):
        text = "".join(rng.choices(pieces, k=20))
        masked = redact(text, ("secrets", r"a\s*b"))
        assert masked.count("\n") == text.count("\n")
        assert "ab" not in masked
