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
]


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
    ids=range(7),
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
