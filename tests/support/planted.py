"""Made-up secrets, each with the words around it. They are joined here so that no scanner takes them for real."""

import random
import string

_BODY = "Qz7Lk2Wm9Xc4Vb8Nn3Rt6Yp1Hs5Jd0Fg"

CREDENTIALS = {
    "anthropic": ("{}", "sk-ant-" + "api03-" + _BODY * 2),
    "openai": ("key={}", "sk-" + "proj-" + _BODY[::-1]),
    "aws": ("id {} ", "AKIA" + "QZ7LK2WM9XC4VB8N"),
    "google": ("({})", "AIza" + "Sy" + _BODY.swapcase() + "x"),
    "github": ("{}", "ghp" + "_" + _BODY[5:] + "u8Ue2Kw7q"),
    "slack": ("{}", "xoxb" + "-9071823645-Tq4Zr8Mv2Lp6"),
    "jwt": ("{}", "eyJ" + "hbGciOiJIUzI1NiJ9.eyJ" + "zdWIiOiJ4In0.Zk3Pq8Lw2Nd7Vt5R"),
    "bearer": ("Authorization: Bearer {}", "7f3K9q2Zm8Wx4Lp6Tn1B"),
    "url-password": ("postgres://app:{}@localhost/db", "Hunter2Tr0ub4dor"),
    "assigned-password": ('password = "{}"', "correcthorsebattery"),
    "assigned-key": ("SERVICE_API_KEY={}", "9c1e7b3a5d2f8046aa31"),
    "named-key": ("AZURE_OPENAI_KEY={}", "5be07c1d9a34" + "f8e26b70c4d1a9f3"),
    "flag": ("tool --api-key {} --quiet", "Wd4Hq8Zk" + "1Xv6Jm3Pb9Ls"),
    "told-password": ("my password is {}, thanks", "Marzipan" + "2291"),
    "private-key": (
        "-----BEGIN RSA " + "PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
        "MIIEow" + "Jb5Uy2Gh8Ke4Ma7Sx1Cv9Dz3",
    ),
}
PERSONAL = {
    "email": ("write to {}.", "marguerite.okonkwo@finchmail.example"),
    "phone": ("call {} today", "+44 20 7946 0958"),
    "us-phone": ("call {}", "(415) 555-0173"),
    "card": ("card {} ", "4111 1111 1111 1111"),
    "amex": ("{}", "378282246310005"),
    "iban": ("pay {} now", "GB82 WEST 1234 5698 7654 32"),
    "ssn": ("it is {}.", "078-05-1120"),
    "ipv4": ("from {}:8080", "203.0.113.77"),
    "ipv6": ("from [{}]", "2001:db8:85a3::8a2e:370:7334"),
    "host": ("https://{}/api", "ledger7.payments.internal"),
    "bare-host": ("http://{}:8000/", "inference-box9"),
    "home": ("/home/{}/src/app.py", "mokonkwo"),
    "mac-home": ("/Users/{}/Desktop", "jvandermeer"),
    "windows-home": ("C:\\Users\\{}\\AppData", "Priyanka Raghunathan"),
}
SECRETS = CREDENTIALS | PERSONAL


def drawn(size, alphabet=string.ascii_letters + string.digits):
    """Random characters, the same in every run."""
    return "".join(random.Random(f"{size} {alphabet}").choices(alphabet, k=size))


def sentence(kind):
    around, secret = SECRETS[kind]
    return around.format(secret)


def leaks(output, secret):
    """Every ten characters of the secret that are in the output, so that half of one is found too."""
    size = min(10, len(secret))
    return [part for at in range(len(secret) - size + 1) if (part := secret[at : at + size]) in output]
