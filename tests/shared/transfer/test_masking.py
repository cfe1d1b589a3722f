import random
import string

import pytest

from repomaster.shared.transfer.masking import mask


def noise(length, alphabet="aB3dE6gH9jK2mN5pQ8s"):
    return (alphabet * length)[:length]


# In two parts, so that no scanner takes this file for a leak.
SECRETS = [
    ("gh", f"p_{noise(36)}"),
    ("github", f"_pat_{noise(22)}_{noise(59)}"),
    ("sk", f"-proj-{noise(74)}"),
    ("sk", f"-ant-api03-{noise(40)}-{noise(50)}"),
    ("AK", f"IA{noise(16, 'QWERTY2345')}"),
    ("AI", f"za{noise(35)}"),
    ("hf", f"_{noise(34, 'abCDefGH')}"),
    ("glp", f"at-{noise(20)}"),
    ("xox", f"b-123456789012-123456789012-{noise(24)}"),
    ("sk", f"_live_{noise(99)}"),
    ("SG", f".{noise(22)}.{noise(43)}"),
    ("npm", f"_{noise(36)}"),
    ("ey", f"J{noise(30)}.eyJ{noise(60)}.{noise(43)}"),
    ("hv", f"s.{noise(95)}"),
    ("AGE-SECRET", f"-KEY-1{noise(58, 'QPZRY9X8GF2')}"),
    ("da", f"pi{noise(32, '0123456789abcdef')}"),
    ("abc8", f"Q~{noise(34)}"),
    ("sntr", f"yu_{noise(64, '0123456789abcdef')}"),
    ("123456789", f":AA{noise(33)}"),
]
PASSWORD = "".join(["MadeUp", "4", "Otter", "9"])


@pytest.mark.parametrize("secret", ["".join(parts) for parts in SECRETS], ids=range(len(SECRETS)))
def test_a_key_is_masked_whole_wherever_it_stands(secret):
    for around in (
        "{}",
        "Use {} for now, or {}",
        'X="{}"\n',
        "密钥是{}，请保存",
        "https://a.test/?t={}&page=2",
    ):
        assert mask(around.replace("{}", secret)) == around.replace("{}", "[masked]")


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("postgres://app:{}@db/ledger", "hunter2!"),
        ("git clone https://{}@a.test/b.git", noise(40)),
        ("redis://:{}@cache", "pw"),
        ("curl -H 'Authorization: Bearer {}' x", noise(32)),
        ("export MISTRAL_API_KEY={}", noise(32)),
        ("aws_secret_access_key = {}\nregion = eu", f"{noise(19)}/{noise(20)}"),
        (
            "My key:\n{}\nIs it valid?",
            f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{noise(64)}\nab==\n-----END RSA PRIVATE KEY-----",
        ),
        ("{}\nand so on", f"-----BEGIN {'PRIVATE'} KEY-----\n{noise(64)}\n{noise(64)}"),
    ],
    ids=range(8),
)
def test_a_secret_is_known_by_what_stands_beside_it(around, secret):
    assert mask(around.format(secret)) == around.format("[masked]")
    assert mask(around.format("[masked]")) == around.format("[masked]")


def test_ordinary_work_is_left_alone():
    text = (
        f"Commit {noise(40, '0123456789abcdef')} moved src/task-queue-v2/workers/sk-learn.py; see "
        "https://a.test:8443/issues/12345678 and 123e4567-e89b-12d3-a456-426614174000.\n"
        "token = create_oauth2_access_token(user)\npassword = settings.DATABASE_PASSWORD_V2\n"
        "postgres://app:${DB_PASSWORD}@db, git@a.test:team/ledger.git, the disk-usage-report-for-2026 job"
    )
    assert mask(text) == text


LABELLED = r"""
DB_PASSWORD=§
PGPASSWORD=§ psql -h db
export MYSQL_PWD='§'
DB_PASS=§ && make
{"user": "bob", "password": "§"}
{\"client_secret\":\"§\"}
  password: §
spring.datasource.password = §
connect(host="db", password="§")
password: str = "§"
os.environ["API_TOKEN"] = "§"
setenv("DB_PASSWORD", "§")
'secret' => '§',
apiKey := "§"
SECRET_KEY_BASE=§
Server=db;User Id=sa;Password=§;Encrypt=true
https://a.test/hook?access_token=§&page=2
<password>§</password>
<add key="Password" value="§" />
**Password:** `§`
The password is §.
数据库password：§，请保存
deploy --token § --force
deploy --api-key=§
mongosh --password §
curl -s -u bob:§ https://a.test
curl https://a.test --user 'bob:§'
curl -H "X-Api-Key: §" a.test
curl -H "Authorization: Basic §" a.test
mysql -u root -p§ shop
sshpass -p § ssh host
docker login -u bob -p § a.test
redis-cli -h cache -a § ping
machine a.test login bob password §
CREATE USER bob WITH PASSWORD '§';
ALTER USER bob IDENTIFIED BY '§';
//a.test/:_authToken=§
requirepass §
MAIL_PW=§
my API key is §
| password | § |
login(token=find(token="§"))
""".strip().splitlines()
ON_A_LATER_LINE = [
    "- name: DB_PASSWORD\r\n  value: §",
    "password:\r\n  §\r\nuser: bob",
    "api_key: >-\n  §",
    'SIGNING_KEY =\n    "§";',
    "**Token:**\n\n```text\n§\n```",
]


@pytest.mark.parametrize("line", [*LABELLED, *ON_A_LATER_LINE])
def test_a_labelled_secret_is_masked_and_nothing_around_it(line):
    for secret in (PASSWORD, noise(40)):
        assert mask(line.replace("§", secret)) == line.replace("§", "[masked]")


@pytest.mark.parametrize("password", ["sunshine", "p@ss/w0rd!", "123456", "$2b$tr0ng", "a&b#c=d1"])
def test_a_password_need_not_look_random(password):
    for line in ("DB_PASSWORD=§ make", 'password = "§"', "curl -u bob:§ a.test", "password: §\nport: 1"):
        assert mask(line.replace("§", password)) == line.replace("§", "[masked]")


LOOK_ALIKES = r"""
git checkout sk-1234-fix-the-login-redirect-loop
hf_hub_download_with_retries(npm_config_registry_url_v2)
OPENAI_API_KEY=sk-your-key-goes-right-here
GITHUB_TOKEN=ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
DB_PASSWORD=$DB_PASSWORD PGPASSWORD="${PASS}" TOKEN=$(cat token.txt)
password: ${{ secrets.DB_PASSWORD }}
password: <your password>
"password": "********"
"password": "Enter your password"
DB_PASSWORD=changeme
password: string; secret: Uint8Array; token: Base64String
connect(password=password, token=self.token2, secret=args[1])
if password == password2: pass
max_tokens=4096, token: 12345678, key: "user-profile-2026"
PASSWORD_FILE=/run/secrets/db PWD=/home/bob
The password is required, and the token expires after 3600s.
PASS src/jwt/jwt-db.spec.ts
tests pass: 120/120, bypass=always
docker run -u 1000:1000 -p 8080:80 app && mkdir -p build2
mysql -u root -p shop
curl -u "$USER:$TOKEN" -H "Authorization: Bearer $TOKEN" a.test
postgres://user:password@localhost/db
password: string
Password: rejected
signIn({ password: plaintext, user })
Lost password: contact the help desk
""".strip().splitlines()
LOOK_ALIKES += [
    "if not password:\n    continue",
    "if token:\n    attempts+=1",
    "DB_PASSWORD=\nDB_PORT=5432",
    "password:\n  argon2id:\n    rounds: 3",
    "const token =\n  session2.accessToken;",
]


@pytest.mark.parametrize("line", LOOK_ALIKES)
def test_names_placeholders_variables_and_code_are_left_alone(line):
    assert mask(line) == line


def test_random_keys_are_not_taken_for_names():
    chance = random.Random(0)
    for alphabet in (string.ascii_letters + string.digits + "-_", string.ascii_letters, "0123456789abcdef"):
        for _ in range(300):
            assert mask("sk" + "-" + "".join(chance.choices(alphabet, k=48))) == "[masked]"


def test_masking_twice_is_masking_once():
    chance = random.Random(0)
    parts = [part for line in LABELLED + LOOK_ALIKES for part in line.split("§")]
    parts += [PASSWORD, "[masked]", "\n", "İ", *map("".join, SECRETS)] * 3
    for _ in range(1000):
        once = mask("".join(chance.choices(parts, k=6)))
        assert mask(once) == once


@pytest.mark.parametrize(
    "unit", ["key=", "sk-", "eyJ-", "://a:", ' key:"', "key:\n", "bearer ", "-----BEGIN PRIVATE KEY"]
)
def test_a_flood_of_beginnings_does_not_hide_a_secret_or_hang(unit):
    assert mask(f"{unit * 30_000}\nDB_PASSWORD={PASSWORD}").endswith("\nDB_PASSWORD=[masked]")
