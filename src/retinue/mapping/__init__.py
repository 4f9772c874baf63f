"""Running an agent over each row of a table: before and after the run, which is an ordinary one."""
