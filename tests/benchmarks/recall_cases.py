"""Model-written questions. Thresholds are chosen on the tuning ones, and only the others are reported."""

TUNING_UNRELATED = """
How tall is Mount Kilimanjaro?
Convert 72 degrees Fahrenheit to Celsius.
Who wrote Middlemarch?
Explain how a heat pump works.
What is the difference between a crocodile and an alligator?
Give me a regex that matches a Swedish postcode.
How do I remove a red wine stain from linen?
Write a haiku about fog.
What causes the northern lights?
Translate "the bridge is closed" into Portuguese.
What is the boiling point of ethanol?
How does a Bloom filter work?
Why did the Ottoman Empire collapse?
What is a good substitute for buttermilk?
How do I list open ports on FreeBSD?
Is a tomato a fruit?
Name the moons of Mars.
How do I sharpen a chisel?
What does the borrow checker do in Rust?
Tell me a joke about penguins.
How many bones are in the human foot?
What is the offside rule?
How do vaccines train the immune system?
My bicycle chain keeps slipping, how do I fix it?
Can we see Saturn without a telescope?
What is the plural of octopus?
Which language is spoken in Suriname?
How do I undo a git rebase?
Describe the water cycle briefly.
What year did the Berlin Wall fall?
""".strip().splitlines()

UNRELATED = """
What is the capital of Australia?
How far is the Moon from the Earth?
Who painted The Night Watch?
Explain photosynthesis in two sentences.
How do I tie a bowline?
What is the chemical symbol for tungsten?
Why is the sky blue?
Write a limerick about a walrus.
How long should an egg be boiled?
What is the longest river in Asia?
How do tides work?
Who was Hammurabi?
Translate "good evening" into Finnish.
What is the speed of sound in water?
How do I change a flat tyre?
What is the difference between mitosis and meiosis?
Which planet has the shortest day?
How does a sewing machine make a stitch?
What does a sommelier do?
When was the printing press invented?
How do I extract a tar.xz archive?
What is a monad in Haskell?
Show a COBOL hello world.
How do I quit vim?
What does chmod 640 mean?
How does RAID 5 survive a failed disk?
What is the difference between an alto and a tenor saxophone?
How many ounces are in a kilogram?
Why do onions make people cry?
What is the population of Mongolia?
How do bees find their way home?
Explain the rules of castling.
What is quantitative easing?
How is soy sauce made?
What is an isosceles trapezoid?
Who discovered penicillin?
How do I descale a kettle?
What are the symptoms of scurvy?
Why does ice float?
Suggest a name for a pirate ship.
What is the tallest species of tree?
How do noise-cancelling headphones work?
What started the Peloponnesian War?
Is Pluto larger than Mercury?
What is the currency of Vietnam?
My tap is dripping. What should I check first?
Do we know why cats purr?
How do I fold a paper crane?
What is the etymology of the word salary?
Define entropy for a child.
""".strip().splitlines()


def _rows(text):
    return [tuple(line.split(" | ")) for line in text.replace("\n    |", " |").strip().splitlines()]


# What was said | what was said months later in another conversation | the question
TUNING_CORRECTIONS = _rows("""
Decision: Celery is our task queue. | We ripped out Celery, it's Dramatiq from here on. | Which task queue do we use?
My dentist is Dr Okonkwo. | Okonkwo retired, so I see Dr Lindqvist. | Who is my dentist?
The staging server is called pelican-2. | pelican-2 died; use heron-5. | What is our staging server called?
we store the sessions in memcached | dropped memcached for valkey yesterday | Where do we store sessions?
Terraform manages our infrastructure. | No more Terraform, Pulumi does that job. | What manages our infrastructure?
I commute on a Brompton. | The Brompton got stolen, so it's the tram these days. | How do I commute?
Invoices are sent through Xero. | Xero was too dear. FreeAgent it is. | How do we send invoices?
Our mascot is an axolotl. | The axolotl is out, the pangolin won the vote. | What is our mascot?
The offsite will be in Ljubljana. | Ljubljana fell through, we're off to Graz. | Where is our offsite?
I take lisinopril for blood pressure. | Came off lisinopril, on ramipril since Monday.
    | What do I take for blood pressure?
""")

CORRECTIONS = _rows("""
We chose Sentry for error tracking. | Sentry is gone, GlitchTip does it all. | What do we use for error tracking?
The office wifi network is named Kestrel. | Kestrel was renamed to Osprey this morning.
    | What is our office wifi called?
My landlord is Mr Abernathy. | Abernathy sold up; a Ms Quill owns the building. | Who is my landlord?
Our continuous integration runs on Buildkite. | Said goodbye to Buildkite, hello Woodpecker.
    | Where does our continuous integration run?
Nightly backups go to Backblaze. | Hetzner has taken over from Backblaze. | Where do our nightly backups go?
I write my thesis in LaTeX. | Couldn't stand LaTeX any longer and went over to Typst. | What do I write my thesis in?
The launch party is at the Fenwick Hotel. | The Fenwick double-booked us, so it'll be the Corn Exchange.
    | Where is our launch party?
Priyanka leads the billing team. | Priyanka went to sales, and Tomasz has her old job. | Who leads our billing team?
We lint the frontend with Biome. | Biome kept crashing, so it's oxlint for now. | What do we lint the frontend with?
My car is a green Skoda. | Traded the Skoda for a Dacia at the weekend. | What car do I have?
The message broker is ActiveMQ. | NATS replaces ActiveMQ as of this sprint. | Which message broker do we run?
our wiki lives in confluence | everything from confluence is in outline, the old one is read-only
    | Where does our wiki live?
Card payments are handled by Adyen. | We terminated the Adyen contract in favour of Mollie.
    | Who handles our card payments?
My piano teacher is Mrs Halvorsen. | Halvorsen emigrated. Lessons continue with Mr Ito. | Who is my piano teacher?
The release branch is called stable-next. | Forget stable-next, everything ships from trunk.
    | What is our release branch called?
We host the website on Netlify. | Netlify's bill tripled, hence the hop to Bunny. | Where do we host the website?
My gym is the one on Marlowe Street. | The Marlowe Street place shut, I joined the one by the docks.
    | Which gym do I go to?
Feature flags are kept in Unleash. | Unleash is history: Flagsmith from today. | Where do we keep feature flags?
The conference talk is in Tallinn. | Scratch Tallinn, the organisers picked Riga. | Where is my conference talk?
I bank with Monzo. | Closed the Monzo account and opened one at Starling. | Who do I bank with?
our password manager is lastpass | after the breach lastpass had to go, bitwarden it is
    | Which password manager do we use?
Product analytics come from Mixpanel. | PostHog stands in for Mixpanel going forward.
    | Where do our product analytics come from?
The default timeout is set in limits_v1.toml. | limits_v1.toml is ignored these days; edit runtime.toml.
    | Where do we set the default timeout?
My hamster is called Biscotti. | Biscotti only answers to Waffle, so that's official. | What is my hamster called?
Coffee beans are ordered from Ozone Roasters. | Ozone stopped delivering here, Monmouth does.
    | Where do we order coffee beans?
The search cluster runs Solr. | Finished the cutover from Solr to Meilisearch. | What does our search cluster run?
Our accountant is Gwendolyn Pryce. | Pryce let us down twice, so Idris Bello has the books. | Who is our accountant?
We translate the app with Crowdin. | Not renewing Crowdin. Weblate is good enough. | What do we translate the app with?
I am flying to Osaka with Finnair. | Finnair cancelled on me and rebooked me on KLM.
    | Which airline am I flying to Osaka with?
The on-call pager is Opsgenie. | Opsgenie reached end of life, so we adopted Rootly. | What is our on-call pager?
""")
