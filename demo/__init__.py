"""Two demos of one story: orders are placed while txflow is killed, and an audit finds each one once."""
