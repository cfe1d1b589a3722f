"""Which paths a task may read and write. File tools ask it, and sandboxes are built from it."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from repomaster.cmd.workspace.outcome import Refusal
from repomaster.shared.paths import Paths
from repomaster.shared.secrets import is_secret

_CREDENTIALS_IN_HOME = """
    .ssh .gnupg .aws .azure .kube .docker .oci .pki .password-store .1password .netrc .git-credentials .pgpass
    .my.cnf .pypirc .npmrc .vault-token .Xauthority .env .cargo/credentials .cargo/credentials.toml
    .gem/credentials .m2 .gradle/gradle.properties .terraform.d/credentials.tfrc.json
    .huggingface .cache/huggingface/token .cache/huggingface/stored_tokens .kaggle .ollama/id_ed25519
    .claude .claude.json .codex .gemini .local/share/keyrings .local/share/kwalletd .mozilla .thunderbird
    .colima .lima .bash_history .zsh_history .python_history .psql_history .local/share/fish
    .bashrc .bash_profile .profile .zshrc .zshenv .zprofile
"""  # start-up files are here because that is where people export their keys
_CREDENTIALS_IN_CONFIG = """
    gh hub glab-cli gcloud git/credentials op rclone sops containers/auth.json github-copilot aichat
    io.datasette.llm google-chrome chromium BraveSoftware fish environment.d
"""
_CREDENTIALS_OF_SYSTEM = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private"
_CREDENTIAL_VARIABLES = """
    SSH_AUTH_SOCK GNUPGHOME XAUTHORITY KUBECONFIG DOCKER_CONFIG DOCKER_HOST GOOGLE_APPLICATION_CREDENTIALS
    AWS_SHARED_CREDENTIALS_FILE DBUS_SESSION_BUS_ADDRESS NETRC
"""


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def work_root(paths: Paths) -> str:
    """The working copies hold users' results, so they are data and not cache."""
    return f"{paths.data}/work"


def is_git_folder(path: str) -> bool:
    return os.path.isfile(f"{path}/HEAD") and os.path.isdir(f"{path}/objects")


def _private_paths(paths: Paths, home: str, env: Mapping[str, str]) -> tuple[str, ...]:
    found = [paths.config_file, paths.keys_file, paths.data, paths.cache, paths.run]
    found += [os.path.dirname(paths.socket), f"/tmp/repomaster-{os.getuid()}"]
    found += [f"/tmp/tmux-{os.getuid()}", "/tmp/.X11-unix", "/tmp/.ICE-unix"]  # for a task that works in /tmp
    found += [f"{home}/{name}" for name in _CREDENTIALS_IN_HOME.split()]
    for config in (f"{home}/.config", env.get("XDG_CONFIG_HOME") or f"{home}/.config"):
        found += [f"{config}/{name}" for name in _CREDENTIALS_IN_CONFIG.split()]
    # Under REPOMASTER_HOME, the default folders can hold another set of keys and conversations.
    found += [f"{home}/{base}/repomaster" for base in (".config", ".local/share", ".local/state", ".cache")]
    found += _CREDENTIALS_OF_SYSTEM.split()
    for variable in _CREDENTIAL_VARIABLES.split():
        value = env.get(variable, "").removeprefix("unix://").removeprefix("unix:path=").partition(",")[0]
        found += [path for path in value.split(":") if os.path.isabs(path) and path != os.devnull]
    return tuple(sorted({os.path.realpath(path) for path in found}))


class Boundary(NamedTuple):
    """Every path in here is absolute and free of links."""

    folder: str
    inputs: tuple[str, ...]
    home: str
    config: str
    copies: str
    private: tuple[str, ...]

    @classmethod
    def around(cls, folder: str, inputs: Sequence[str], paths: Paths, env: Mapping[str, str]) -> "Boundary":
        real = os.path.realpath
        home = real(env.get("HOME") or os.path.expanduser("~"))
        return cls(
            real(folder),
            tuple(real(path) for path in inputs),
            home,
            real(paths.config),
            real(work_root(paths)),
            _private_paths(paths, home, env),
        )

    def is_private(self, path: str) -> bool:
        covers = [place for place in self.private if within(path, place)]
        # REPOMASTER_HOME is the config folder, and a project may well lie inside it.
        if within(path, self.config) and not any(
            within(path, root) and within(root, self.config) for root in (self.folder, *self.inputs)
        ):
            covers.append(self.config)
        if any(within(path, root) and within(root, self.copies) for root in (self.folder, *self.inputs)):
            covers = [place for place in covers if not within(self.copies, place)]
        return bool(covers)

    def read_only_inputs(self) -> list[str]:
        """An input that contains the work folder does not take the work folder away."""
        return [path for path in self.inputs if not within(self.folder, path)]

    def is_home_setting(self, path: str) -> bool:
        """Whether a path is in a dotfile of the home folder that the user did not choose to work in."""
        return within(self.home, self.folder) and path.startswith(f"{self.home.rstrip('/')}/.")

    def label(self, path: str) -> str:
        return os.path.relpath(path, self.folder) if within(path, self.folder) else path

    def readable(self, name: str) -> str:
        """The real path of what the model named, or a refusal."""
        if name == "~" or name.startswith("~/"):
            name = self.home + name[1:]
        path = os.path.realpath(os.path.join(self.folder, name))
        if os.path.lexists(path):
            # A loop of links makes realpath give up half way, and what it returns can still hold a link.
            path = os.path.realpath(path, strict=True)
        elif os.path.realpath(path) != path:
            raise Refusal(f"{name} passes through a loop of links.")
        root = next((root for root in (self.folder, *self.inputs) if within(path, root)), None)
        if root is None:
            raise Refusal(f"{name} is outside the work folder ({self.folder}) and the named inputs.")
        relative = os.path.basename(path) if path == root else os.path.relpath(path, root)
        if self.is_private(path) or (not os.path.isdir(path) and is_secret(relative)):
            raise Refusal(f"{name} may hold keys or private data, so tools do not touch it.")
        if ".git" in relative.lower().split("/"):
            raise Refusal(f"{name} belongs to git, so file tools do not touch it. Use a git command to read.")
        return path

    def writable(self, name: str) -> str:
        path = self.readable(name)
        if not within(path, self.folder) or any(within(path, root) for root in self.read_only_inputs()):
            raise Refusal(f"{name} is an input, which is read-only. Write to a new file in {self.folder}.")
        if self.is_home_setting(path):
            raise Refusal(f"{name} is one of the home folder's settings. Tell the user what to change in it.")
        if any(is_git_folder(parent) for parent in self.parents(path)):
            raise Refusal(f"{name} belongs to git, so file tools do not change it.")
        return path

    def parents(self, path: str) -> list[str]:
        """The folders from the work folder down to the one that holds a path."""
        found: list[str] = []
        while path != self.folder and within(path, self.folder):
            path = os.path.dirname(path)
            found.insert(0, path)
        return found
