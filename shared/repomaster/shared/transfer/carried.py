"""The keys under which `export --steps` adds a turn's steps and images to its messages.

In a file their values are JSON. In a message on its way to the daemon they are that JSON as a string.
"""

STEPS = "steps"  # on a turn's question: a list of events
IMAGE_DATA = "image_data"  # the bytes of the message's images in base 64, by their hashes
CARRIED = (STEPS, IMAGE_DATA)
