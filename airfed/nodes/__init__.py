"""Device, server and emulator; their transport, their radios and the tasks that they compute."""
