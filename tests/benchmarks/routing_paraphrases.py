"""Model-labelled questions, as asked in pylint's repository. They were written once the rules were final."""

ABOUT_THE_REPOSITORY = """
This project is released under what licence?
What test runner does this repo use?
How are plugins loaded?
where is the score computed
Which checker reports unused imports?
Can you describe how messages get disabled by comments?
What does the code do with a syntax error?
Do we run checks in parallel?
Is there a JSON reporter in the codebase?
What is PyLinter responsible for?
Who calls add_message?
What's going on in run.py?
How does our repository get released?
Tell me about this codebase
Why are there two config parsers here?
Find the function that expands module paths
How does the duplicate code checker compare lines?
Which Python versions does the project support?
I need to know where the exit code is set
What are the main parts of the repo?
How is the cache folder chosen?
Does this tool read pyproject.toml?
Show me where the spelling dictionary is opened
What decides the confidence of a message?
Are there docs on writing a checker in this repository?
How do we find the configuration file?
What naming styles does the library accept?
Which module draws the UML diagrams?
Can messages have old names?
In this project, what is a transform plugin?
""".strip().splitlines()

ABOUT_SOMETHING_ELSE = """
Please remember our project is named Puffin
This repository was my first job.
One more thing: this project has no budget
You should know that our codebase is closed source
Our repo lives on a private server
I am leaving this project in June
Save this for later: the project lead is on holiday
What's the code for the garage?
The safe's code, what is it again?
Where did I say the meeting was?
What is the name of our project?
Did we pick a venue yet?
Remind me who leads this project
Where are my glasses?
What time is our flight?
How is cheese made?
Why are flamingos pink?
Where do penguins live?
How does the moon cause tides?
What is a decorator?
How do I sort a dict by value?
Write a regex for a postal code
What does chmod 755 mean?
Which test should I take for a driving licence?
Suggest a title for my project report
What's the difference between npm and yarn?
Convert 5 miles to kilometres
Is JavaScript single-threaded?
Say that again in German
Cheers, that fixed it
""".strip().splitlines()
