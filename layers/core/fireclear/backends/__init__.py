"""Where state is kept: a table, queues, secrets and a bus. Only `store` imports these."""
