"""Files that hold credentials, told by their names, so that they are never sent to a model."""

_FOLDERS = frozenset({".aws", ".azure", ".gnupg", ".kube", ".password-store", ".ssh"})
_NAMES = frozenset(
    {
        ".dev.vars",
        ".dockercfg",
        ".envrc",
        ".flaskenv",
        ".git-credentials",
        ".htpasswd",
        ".my.cnf",
        ".netrc",
        ".npmrc",
        ".pgpass",
        ".pypirc",
        ".s3cfg",
        ".secrets",
        ".vault-token",
        "_netrc",
        "kubeconfig",
    }
)
# A remote's URL in `.git/config` often carries a token.
_PATHS = ("/.git/config", "/.docker/config.json", "/gh/hosts.yml", "/huggingface/token")
_SUFFIXES = (
    *(".jks", ".kdbx", ".key", ".keystore", ".keytab", ".p8", ".p12", ".pem", ".pfx", ".ppk"),
    *(".env", ".secret", ".tfstate", ".tfstate.backup", ".tfvars", ".tfvars.json"),
)
_SSH_KEYS = ("id_dsa", "id_ecdsa", "id_ed25519", "id_rsa")
_TEMPLATES = (".dist", ".example", ".sample", ".template")

# These names mark a secret only on data: `secrets.py` and `credentials.go` are code.
_DATA_STEMS = ("secret", "secrets", "credentials", "service-account", "service_account")
_DATA_SUFFIXES = frozenset(
    {"", "cfg", "conf", "csv", "ini", "json", "properties", "toml", "txt", "yaml", "yml"}
)


def is_secret(relative_path: str) -> bool:
    """Whether a file of this name usually holds keys or passwords. `.env.example` and the like do not."""
    path = relative_path.lower()
    *folders, name = path.split("/")
    if not _FOLDERS.isdisjoint(folders) or f"/{path}".endswith(_PATHS):
        return True
    name = name.removesuffix("~").removesuffix(".bak").removesuffix(".orig")
    if name.endswith(_TEMPLATES):
        return False
    if name in _NAMES or name.endswith(_SUFFIXES) or name.startswith((".env.", ".env-", ".env_")):
        return True
    stem, _, suffix = name.lstrip(".").partition(".")
    return suffix.rpartition(".")[2] in _DATA_SUFFIXES and (
        stem in _DATA_STEMS or stem.startswith((*_SSH_KEYS, "client_secret")) or stem.endswith("_credentials")
    )
