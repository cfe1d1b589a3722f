"""The one list of places that no index, tool, checkpoint or confined command may read."""

import fnmatch
import os
import re
from collections.abc import Mapping, Sequence

from repomaster.shared.paths import Paths
from repomaster.shared.secrets import is_secret

_IN_HOME = """
    .ssh .gnupg .aws .azure .kube .docker .oci .pki .password-store .1password .netrc .git-credentials .pgpass
    .my.cnf .mylogin.cnf .pypirc .npmrc .yarnrc .yarnrc.yml .vault-token .Xauthority .boto .s3cfg .authinfo
    .msmtprc .databrickscfg .cargo/credentials .cargo/credentials.toml .gem/credentials .m2
    .gradle/gradle.properties .composer/auth.json .terraformrc .terraform.d/credentials.tfrc.json
    .pulumi/credentials.json .fly .huggingface .cache/huggingface/token .cache/huggingface/stored_tokens
    .kaggle .ollama/id_ed25519 .ollama/history .claude .codex .gemini .continue .cursor .openai .anthropic
    .local/share/opencode .local/share/keyrings .local/share/kwalletd .local/share/fish .local/share/atuin
    .mozilla .thunderbird .colima .lima .viminfo .lesshst .pam_environment .zsh_sessions .bash_sessions
    .copilot .pi Library/Keychains Library/Cookies
"""
# Patterns for names directly in the home folder. People export their keys in shell start-up files.
_PATTERNS_IN_HOME = """
    .*history .*_history.* .histfile .bashrc* .bash_* .profile* .zshrc* .zshenv* .zprofile* .zlogin .kshrc
    .cshrc .tcshrc .xprofile .env .env.* .envrc .exports .secrets* .claude.json* .aider*
    .*token .*_key .*-key .*apikey
"""
_IN_CONFIG = """
    gh hub glab-cli gcloud doctl git/credentials op rclone sops containers/auth.json github-copilot aichat
    io.datasette.llm shell_gpt opencode openai anthropic pypoetry/auth.toml google-chrome chromium
    BraveSoftware Cursor cursor fish zsh nushell environment.d
"""
_OF_SYSTEM = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private"
_VARIABLES = """
    SSH_AUTH_SOCK GNUPGHOME XAUTHORITY KUBECONFIG DOCKER_CONFIG DOCKER_HOST GOOGLE_APPLICATION_CREDENTIALS
    AWS_SHARED_CREDENTIALS_FILE DBUS_SESSION_BUS_ADDRESS NETRC HISTFILE CLAUDE_CONFIG_DIR CODEX_HOME
    COPILOT_HOME PI_CODING_AGENT_DIR
"""
LOCATION_VARIABLES = tuple(_VARIABLES.split())  # each says where a tool keeps its credentials or history


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def working_copies(paths: Paths) -> str:
    """They hold users' results, so they are data and not cache."""
    return f"{paths.data}/work"


class HiddenPaths:
    """What is hidden from work on `roots`, the folders and files that the user chose.

    Every path that a method takes or gives is absolute and free of links.
    """

    def __init__(self, paths: Paths, roots: Sequence[str], env: Mapping[str, str] = os.environ) -> None:
        self.home = os.path.realpath(env.get("HOME") or os.path.expanduser("~"))
        self._roots = tuple(os.path.realpath(root) for root in roots)
        self._config = os.path.realpath(paths.config)
        self._copies = os.path.realpath(working_copies(paths))
        # People turn a history off by linking it to /dev/null, which commands need.
        self._places = {os.path.realpath(path) for path in _list_places(paths, self.home, env)} - {os.devnull}

    def is_hidden(self, path: str) -> bool:
        """Whether the path is, or lies in, a place on the list."""
        chosen = [root for root in self._roots if within(path, root)]
        covers = [place for place in _ancestors(path) if place in self._places]
        # REPOMASTER_HOME is the configuration folder, and a project may well lie inside it.
        if within(path, self._config) and not any(within(root, self._config) for root in chosen):
            covers.append(self._config)
        # A task's own working copy lies in the data folder.
        if any(within(root, self._copies) for root in chosen):
            covers = [place for place in covers if not within(self._copies, place)]
        return bool(covers)

    def is_home_setting(self, path: str) -> bool:
        """Whether the path is in a dotfile of the home folder that the user did not choose by itself."""
        dotted = f"{self.home.rstrip('/')}/."
        return path.startswith(dotted) and not any(
            within(path, root) and root.startswith(dotted) for root in self._roots
        )

    def skips(self, path: str) -> bool:
        """Whether a walk that reads files leaves this file or folder out.

        No list names every tool's key file, so a walk stays out of all the home folder's dotfiles.
        """
        if self.is_hidden(path) or self.is_home_setting(path):
            return True
        root = next((root for root in self._roots if within(path, root) and path != root), None)
        relative = path[len(root) :].lstrip("/") if root else os.path.basename(path)
        return is_secret(relative) and not os.path.isdir(path)

    def places(self) -> list[str]:
        """The hidden places, parents first, whether or not they exist."""
        return sorted(path for path in {*self._places, self._config} if self.is_hidden(path))


def _ancestors(path: str) -> list[str]:
    found = [path]
    while (end := path.rfind("/")) > 0:
        found.append(path := path[:end])
    return found


def _list_places(paths: Paths, home: str, env: Mapping[str, str]) -> list[str]:
    found = [paths.config_file, paths.keys_file, paths.data, paths.cache, paths.run]
    found += [os.path.dirname(paths.socket), f"/tmp/repomaster-{os.getuid()}"]
    found += [f"/tmp/tmux-{os.getuid()}", "/tmp/.X11-unix", "/tmp/.ICE-unix"]  # for a task that works in /tmp
    found += [f"{home}/{name}" for name in (*_IN_HOME.split(), *_matches_in(home))]
    for config in (f"{home}/.config", env.get("XDG_CONFIG_HOME") or f"{home}/.config"):
        found += [f"{config}/{name}" for name in _IN_CONFIG.split()]
    # Under REPOMASTER_HOME, the default folders can hold another set of keys and conversations.
    found += [f"{home}/{base}/repomaster" for base in (".config", ".local/share", ".local/state", ".cache")]
    found += _OF_SYSTEM.split()
    for variable in LOCATION_VARIABLES:
        value = env.get(variable, "").removeprefix("unix://").removeprefix("unix:path=").partition(",")[0]
        found += [path for path in value.split(":") if os.path.isabs(path)]
    return found


def _matches_in(home: str) -> list[str]:
    pattern = re.compile("|".join(map(fnmatch.translate, _PATTERNS_IN_HOME.split())))
    try:
        return [name for name in os.listdir(home) if pattern.match(name)]
    except OSError:  # a service account may have no home folder
        return []
