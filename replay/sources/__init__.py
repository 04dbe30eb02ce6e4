"""From a finding to the line of source that wrote its text, and to the code that sent it."""
