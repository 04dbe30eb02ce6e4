"""A support chat in which many customers take turns, and say much the same things."""

import copy

from tests.support.conversations import Claude, Gpt, Provider

QUESTIONS = ["hi", "thanks", "yes", "What is your return policy for things that I bought in the online shop?"]
ANSWERS = [
    "OK",
    "You're welcome!",
    "Hello, and thank you for writing to us. How can I help you with your order today?",
    "Your order has been cancelled. Is there anything else that I can help you with?",
]


class Customer:
    """One conversation of plain texts. `chat` builds its requests, and shares the provider with the others."""

    def __init__(self, kind, provider, name, session="shared"):
        self.name = name
        self.chat = kind(provider, session, seed=name)
        self.chat.messages = []
        self.records = []

    def hears(self, text):
        self.chat.messages.append({"role": "assistant", "content": [{"type": "text", "text": text}]})

    def says(self, text, answer, **options):
        chat = self.chat
        chat.messages.append(chat.user(text))
        history = copy.deepcopy(chat.messages)
        record = chat.turn(**options)
        if isinstance(chat, Gpt):
            record["response"]["choices"][0]["message"] = {"role": "assistant", "content": answer}
        else:
            record["response"]["content"] = [{"type": "text", "text": answer}]
        chat.messages = history
        self.hears(answer)
        self.records.append(record)
        return record


def customers(count, kind=Claude):
    provider = Provider()
    return [Customer(kind, provider, f"customer{number}x") for number in range(count)]
