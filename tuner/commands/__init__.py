"""One function for each verb. None prints or exits."""
