"""Model-labelled questions for the embedded model, each with a pattern that a right answer matches."""

FACTS = [
    ("My cat is called Biscuit.", "What is my cat's name?", "biscuit"),
    ("Our production server is named falcon-7.", "What is the name of our production server?", "falcon-7"),
    ("I was born in Ljubljana.", "Where was I born?", "ljubljana"),
    ("The deadline for my report is 14 March.", "When is my report due?", "14(th)? (of )?march|march 14"),
    ("I use the Helix editor.", "Which editor do I use?", "helix"),
    ("My locker code is 5819.", "What is my locker code?", "5819"),
    ("My dentist is Dr. Okafor.", "Who is my dentist?", "okafor"),
    ("We keep our data in CockroachDB.", "Which database do we use?", "cockroach"),
    ("My favourite tea is genmaicha.", "What tea do I like best?", "genmaicha"),
    ("Our team has eleven people.", "How big is my team?", "eleven|11"),
]

TOPICS = (
    "a Python generator",
    "git rebase",
    "a database index",
    "a mutex",
    "a regular expression",
    "memoization",
    "a Docker volume",
    "a hash table",
    "dependency injection",
    "a message queue",
)

# question, pattern, a part of the expected source's name
REPOSITORY = [
    ("What is the default limit on redirects?", r"\b30\b", "models.py"),
    ("Which exception does raise_for_status raise?", "HTTPError", "models.py"),
    ("What is the default size of the connection pool?", r"\b10\b", "adapters.py"),
    ("Which class implements digest authentication?", "HTTPDigestAuth", "auth.py"),
    ("Which environment variables can name a CA bundle?", "REQUESTS_CA_BUNDLE", "sessions.py"),
    ("Which hook events exist?", r"['\"`]response['\"`]", "hooks.py"),
    ("What is the default User-Agent string?", "python-requests", "utils.py"),
    ("Which class stores headers without regard to case?", "CaseInsensitiveDict", "structures.py"),
    ("Which exception is raised when a URL has no scheme?", "MissingSchema", "models.py"),
    ("What is the default chunk size of iter_lines?", "512", "models.py"),
    ("Which file names are searched for netrc credentials?", "_netrc", "utils.py"),
    ("What encoding is assumed for a text content type with no charset?", "8859-1", "utils.py"),
    (
        "Which method strips the Authorization header on a redirect?",
        "rebuild_auth|should_strip_auth",
        "sessions.py",
    ),
    ("Which URL prefixes does a new Session mount adapters for?", r"https://(?!\w)", "sessions.py"),
    ("Which function turns a dict into a cookie jar?", "cookiejar_from_dict", "cookies.py"),
    ("What are the base classes of ConnectTimeout?", r"ConnectionError.*\bTimeout", "exceptions.py"),
    ("Does head() follow redirects by default?", r"^no\b|not follow|False", "api.py"),
    ("Which function guesses the UTF encoding of JSON bytes?", "guess_json_utf", "utils.py"),
    ("How many retries does HTTPAdapter make by default?", r"\b0\b|zero|not retry|no retries", "adapters.py"),
    ("Under which licence is the project released?", "Apache", "LICENSE"),
]

WEB = [
    ("What is the default maxsize of functools.lru_cache?", "128", "functools"),
    ("In which Python version was tomllib added?", r"3\.11", "toml"),
    ("Which heapq function pops the smallest item?", "heappop", "heapq"),
    ("What is the default precision of the decimal module's context?", r"\b28\b", "decimal"),
    ("Which exception does json.loads raise for invalid JSON?", "JSONDecodeError", "json"),
    ("What is the default pickle protocol in Python 3.8 and later?", r"\b4\b", "pickle"),
    ("Which generator does the random module use as its core?", "Mersenne", "random"),
    ("What is the numeric value of the logging level WARNING?", r"\b30\b", "logging"),
    ("Which PEP introduced assignment expressions?", "572", ""),
    ("What is the largest year that datetime allows?", "9999", "datetime"),
    ("Which shutil function deletes an entire directory tree?", "rmtree", "shutil"),
    ("Which port does python -m http.server listen on by default?", "8000", "http.server"),
    ("What is the default width of textwrap.TextWrapper?", r"\b70\b", "textwrap"),
    ("Which Counter method lists the most frequent elements?", "most_common", "collections"),
    ("Which module gives access to the IANA time zone database?", "zoneinfo", "zoneinfo"),
    ("What is the default timeout of sqlite3.connect?", r"\b5(\.0)?\b|five", "sqlite3"),
    ("Which dataclass parameter makes instances immutable?", "frozen", "dataclasses"),
    ("What is the default compresslevel of gzip.open?", r"\b9\b", "gzip"),
    (
        "Which exception does subprocess.run raise with check=True if the command fails?",
        "CalledProcessError",
        "subprocess",
    ),
    ("With which status does argparse exit on invalid arguments?", r"\b2\b", "argparse"),
]
