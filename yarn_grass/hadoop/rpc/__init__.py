"""As much of Hadoop RPC as an ApplicationMaster needs. Both of its ports take tokens, secure cluster or not."""
