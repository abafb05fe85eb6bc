"""The state folder. `state.Store` is its database, and answers all reading. `ledger.Ledger` makes
every change that a pass or a person causes, together with its audit record."""
