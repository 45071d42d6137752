"""The pool on YARN: a client that needs only HTTP, and an ApplicationMaster that is the coordinator."""
