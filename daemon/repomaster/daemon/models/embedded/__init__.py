"""The model that runs on this machine: llama.cpp in a child process, on a private socket."""
