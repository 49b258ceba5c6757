"""Agents add reminders of their own to a user's words, and change them from one request to the next."""

OPEN, CLOSE = "<system-reminder>", "</system-reminder>"


def split_reminders(text: str) -> tuple[str, str]:
    """The agent's reminders, and the user's own words."""
    reminders, words, position = [], [], 0
    while (start := text.find(OPEN, position)) >= 0 and (end := text.find(CLOSE, start)) >= 0:
        words.append(text[position:start])
        position = end + len(CLOSE)
        reminders.append(text[start:position])
    words.append(text[position:])
    return "\n".join(reminders), "".join(words).strip()
