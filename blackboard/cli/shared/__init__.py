"""What commands have in common: flags, reaching a server, and the terminal. No command is here."""
