"""Watches a cluster over REST, names the tasks that hold jobs up, and may kill them so that they relaunch."""
