"""Passwords that are known by their position: in a URL, after a command's flag, or in a file of a known layout."""

import re
from collections.abc import Iterator

from replay.masking.names import PASSWORD
from replay.masking.pattern import LINE_BREAK, LINE_NUMBER, QUOTE, Pattern, Span
from replay.masking.randomness import is_random
from replay.masking.values import JUDGED, Form, has_passwords_shape, is_mixed, is_secret, is_stand_in
from replay.regex import compiled

_ARGUMENT = r"""(?P<value>(?<=["'])[^\n"'\\]{3,200}+(?=\\*["'])|[^\s"'`\\;|-][^\s"'`\\;|]{2,200}+)"""
_ANY_QUOTE = rf"(?:{QUOTE})?"
_LITERAL = rf"""{QUOTE}(?P<value>[^\s"'\\,][^\n"'\\]{{2,200}}+){QUOTE}"""
_NOT_CHOSEN = ("pass", "password", "passwd", "pwd", "pw", "token", "x-oauth-basic")

# In addresses. They share one hint, as the flags do, so that a text is scanned once for all.
_COLON = (
    rb":(?://[^\s/]{1,400}?@|//[^\s/:@]{0,200}+:[^\s@]{1,200}+@|[^\s:@]{1,200}+@(?:tcp|unix)\("
    rb"|(?:\d{4,5}+|\*):[\w*]|thin:)"
)
_URL_PASSWORD = (
    r"""://[^\s/:@"'\\\[]{0,200}+(?:@[\w.-]{1,80}+)?:(?!\d{1,5}[/?])(?P<value>[^\s"'\\]{1,200}?)"""
    r"""@(?=[\w${\[<%-][^\s/@"'\\]{0,300}+(?!@))(?![\w-]{1,40}+/[\w-]{1,40}+@)"""
)
_URL_TOKEN = r"://(?<!ssh://)(?P<value>[\w-]{16,200}+)(?::[\w-]{0,16}+)?@"
_GO_MYSQL = r""":(?P<value>[^\s:@"'\\]{1,200}+)@(?:tcp|unix)\("""
_ORACLE = r""":thin:\w{1,40}+/(?P<value>[^\s@"'\\]{1,200}+)@"""
_PGPASS = (
    r":(?:[56]\d{3}|\d\d432|\*):[\w*-]{1,63}+:[\w.*@-]{1,63}+:(?!:)"
    rf'(?P<value>[^\s"\\]{{3,200}}+)(?=$|"|{LINE_BREAK})'
)
_SIGNED_URL = r"[?&](?i:sig|(?:x-amz-|x-goog-)?(?:signature|credential)|code)=(?P<value>[\w%.~+/=-]{12,}+)"
_SIGNED_URL_HINT = rb"=(?:(?<=sig=)|(?<=signature=)|(?<=credential=)|(?<=[?&]code=))"

# In commands.
_FLAG = rb"-(?:(?<=[ -]-)[puawb]|(?<=sudo -)s|securestring)"
_PASSWORD_FLAG = rf"(?P<flag>-(?<= -)[pPaw])(?P<space> ?){_ANY_QUOTE}{_ARGUMENT}"
_COMMANDS = {
    "-p": r"(?:sshpass|mongo\w*|login|cqlsh|mosquitto_\w+|unzip|7z)",
    "-P": r"(?:sqlcmd|bcp|mosquitto_\w+|ipmitool|zip|unzip)",
    "-a": r"(?:redis|valkey)-cli",
    "-w": r"ldap[a-z]+",
}
_CURL_PASSWORD = rf"-(?<=[ -]-)(?:u|user|a|auth|proxy-user)[ =]?{_ANY_QUOTE}[\w.@${{}}/-]{{0,64}}+:{_ARGUMENT}"
_CURL_TOKEN = rf"-(?<=[ -]-)(?:u|user)[ =]?{_ANY_QUOTE}(?P<value>[\w-]{{16,200}}+):(?![\w$])"
_CURL_COOKIE = rf"-(?<= -)b ?{_ANY_QUOTE}{_ARGUMENT}"
_HTPASSWD = rf"htpasswd -[a-zA-Z]{{0,4}}b[a-zA-Z]{{0,4}}(?: [^\s\\]{{1,200}}+){{1,2}} {_ANY_QUOTE}{_ARGUMENT}"
_PIPED = rf"echo (?:-n )?{_ANY_QUOTE}{_ARGUMENT}{_ANY_QUOTE} ?\| ?(?:sudo -S|[^|\n]{{1,200}}?--password-stdin)"

# In files, code and prose. A password's hash, as in `/etc/shadow`, counts too: it lets anyone try guesses.
_HASH_SCHEME = r"\$(?:[156y]|2[abxy]|apr1|argon2i?d?|scrypt)\$"
_SECOND_ARGUMENT = (  # `auth=("ada", "...")` or `smtp.login("ada", "...")`
    r"(?:[aA]uth(?:enticate)?|[lL]ogin|Credentials?)(?: ?[=:] ?)?"
    rf"""\({QUOTE}[^\s"'\\]{{1,80}}+{QUOTE}, ?{_LITERAL}"""
)
_SECOND_ARGUMENT_HINT = (
    rb"\((?:(?<=auth\()|(?<=auth=\()|(?<=auth: \()|(?<=auth = \()"
    rb"|(?<=login\()|(?<=cate\()|(?<=tial\()|(?<=ials\())\\*+[\"'`][^\s,]{1,200}+,"
)
_NAMED_AFTER = (  # "Use ... as the password"
    r"""(?<![^\s"'`])(?P<value>[^\s"'`\\]{6,100}+)(?:\\{0,8}["'`])?"""
    r" (?:as|is) (?:the|my|your|our) (?:\w{1,20} )?password"
)
_NAMED_AFTER_HINT = rb"password(?:(?<=the password)|(?<=my password)|(?<=our password)|(?<=new password))"
# "Password" in Chinese, Japanese, Korean and Russian, whose letters the rule for names cannot split.
_FOREIGN_WORDS = ("密码", "密碼", "パスワード", "비밀번호", "ароль")
_FOREIGN_SPELLINGS = [*_FOREIGN_WORDS, *(word.encode("unicode_escape").decode() for word in _FOREIGN_WORDS)]
_FOREIGN = (
    rf"(?:{'|'.join(map(re.escape, _FOREIGN_SPELLINGS))})"
    r"(?:[ 是为為は는:：=—-]|\\u(?:662f|4e3a|70ba|306f|b294|ff1a|2014)){1,4}+(?P<value>[!#-&(-+\--\[\]-_a-~]{6,100}+)"
)
_FOREIGN_HINTS = (*(word.encode() for word in _FOREIGN_WORDS), rb"\\u(?:5bc6|30d1|be44|0430\\+u0440)")
_YAML_LINE = (
    rf"(?:^|{LINE_BREAK})(?: {{0,8}}+{LINE_NUMBER})?(?P<indent> {{0,40}}+)(?P<name>[\w.-]{{1,253}}+):"
    rf"""(?: {_ANY_QUOTE}(?P<value>[^\s"'\\{{|>][^\s"'\\]{{3,}}+))?"""
)


def _is_given(found: re.Match[str]) -> bool:
    """The position leaves no doubt, so anything counts but a stand-in."""
    value = found["value"]
    is_chosen = not is_stand_in(value) and value.lower().removeprefix("api_") not in _NOT_CHOSEN
    return is_chosen or has_passwords_shape(value)


def _follows(found: re.Match[str], command: str) -> bool:
    """Whether the match is among that command's arguments."""
    near = found.string[max(found.start() - 300, 0) : found.start()]
    line = compiled(r"(?<!\\)\n|(?<!\\)\\n|[;|]|&&").split(near)[-1]
    return compiled(rf"(?<![\w-]){command} ").search(line) is not None


def _is_flags_password(found: re.Match[str]) -> bool:
    # `mysql -p shop` names a database, and asks for the password.
    is_mysql = found["flag"] == "-p" and not found["space"] and _follows(found, r"(?:mysql|mariadb)[\w-]*")
    is_port = compiled(r"\d{1,5}(?::\d+)?").fullmatch(found["value"])
    return (is_mysql or _follows(found, _COMMANDS[found["flag"]])) and not is_port and _is_given(found)


def _is_curls_login(found: re.Match[str]) -> bool:
    return _follows(found, "(?:curl|wget|https?)") and _is_given(found)


def _is_curls_cookie(found: re.Match[str]) -> bool:
    return "=" in found["value"] and _is_curls_login(found)  # Without `=`, it names a file.


def _is_password(found: re.Match[str]) -> bool:
    return is_mixed(found["value"]) and is_secret(PASSWORD, found["value"], Form.UNSURE, quoted=True)


def _is_sqls(found: re.Match[str]) -> bool:
    """Prose says "identified by" too, so it takes capitals, a password's mix of signs, or a statement's end."""
    is_sql = found[0][0] == "I" or is_mixed(found["value"]) or found.string.startswith(";", found.end())
    return is_sql and _is_given(found)


def _is_generated(found: re.Match[str]) -> bool:
    return is_random(found["value"]) and not is_stand_in(found["value"])


def _is_pgpass_line(found: re.Match[str]) -> bool:
    """`host:5432:db:user:password`, but not grep's `app.py:5432:...` or an IPv6 address."""
    before = found.string[max(found.start() - 100, 0) : found.start()]
    has_host = compiled(r"(?:^|[\s→\"']|\\[nt])[\w.*-]++(?<!\.py|\.js|\.ts|\.go|\.rs|\.md)$").search(before)
    return bool(has_host) and not compiled(r"[0-9a-fA-F:]+").fullmatch(found[0]) and _is_given(found)


class _SecretManifests(Pattern):
    """In a Kubernetes Secret, every value under `data` is one, whatever its name."""

    def spans(self, text: str) -> Iterator[Span]:
        start = 0
        for document in text.split("---"):
            depth = None  # Of the `data:` that the line is under.
            for line in self.regex.finditer(document) if compiled(r"kind: Secret\b").search(document) else ():
                if depth is None or len(line["indent"]) <= depth:
                    depth = len(line["indent"]) if line["name"] in ("data", "stringData") else None
                elif line["value"] and not is_stand_in(line["value"][:JUDGED]):
                    yield start + line.start("value"), start + line.end("value"), self.kind
            start += len(document) + len("---")


LOGINS = (
    Pattern("password", _URL_PASSWORD, (_COLON,), _is_given),
    Pattern("token", _URL_TOKEN, (_COLON,), _is_generated),
    Pattern("password", _GO_MYSQL, (_COLON,), _is_given),
    Pattern("password", _ORACLE, (_COLON,), _is_given),
    Pattern("password", _PGPASS, (_COLON,), _is_pgpass_line),
    Pattern("password", _PASSWORD_FLAG, (_FLAG,), _is_flags_password),
    Pattern("password", _CURL_PASSWORD, (_FLAG,), _is_curls_login),
    Pattern("token", _CURL_TOKEN, (_FLAG,), _is_generated),
    Pattern("token", _CURL_COOKIE, (_FLAG,), _is_curls_cookie),
    Pattern("password", rf"{_HASH_SCHEME}(?P<value>[\w./+=,$]{{22,300}}+)", (_HASH_SCHEME.encode(),), _is_generated),
    Pattern("password", rf"(?i:identified (?:with \w{{1,40}} )?by) {_LITERAL}", (rb"fied (?:with|by) ",), _is_sqls),
    Pattern("password", _HTPASSWD, (rb"htpasswd -",), _is_given),
    Pattern("password", rf":{_ARGUMENT}{_ANY_QUOTE} ?\| ?(?:sudo )?chpasswd", (rb"chpasswd",), _is_given),
    Pattern("password", rf"ConvertTo-SecureString (?:-String )?{_LITERAL}", (_FLAG,), _is_given),
    Pattern("password", _PIPED, (_FLAG,), _is_given),
    Pattern("password", _FOREIGN, _FOREIGN_HINTS, _is_password),
    Pattern("password", _SECOND_ARGUMENT, (_SECOND_ARGUMENT_HINT,), _is_password),
    Pattern("password", _NAMED_AFTER, (_NAMED_AFTER_HINT,), _is_password),
    Pattern("token", _SIGNED_URL, (_SIGNED_URL_HINT,), _is_generated),
    _SecretManifests("key", _YAML_LINE, (rb"kind: secret",)),
)
