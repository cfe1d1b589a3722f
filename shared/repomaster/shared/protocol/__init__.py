"""What crosses the socket. docs/storage-and-protocol.md describes it.

Messages are NamedTuples written as JSON by the standard library, which zmq imports anyway and which
carries lone surrogates. Importing msgspec would add a sixth to every command, so only the daemon,
which has to check what it receives, uses it.
"""
