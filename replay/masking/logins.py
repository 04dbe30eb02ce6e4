"""Passwords that are known by their position: in a URL, after a command's flag, or in a file of a known layout."""

import re
from collections.abc import Iterator

from replay.masking.names import PASSWORD
from replay.masking.pattern import LINE_BREAK, LINE_NUMBER, QUOTE, Pattern, Span
from replay.masking.randomness import is_random
from replay.masking.values import Form, is_mixed, is_secret, is_stand_in, is_surely_a_password
from replay.regex import compiled

_ARGUMENT = r"""(?P<value>(?<=["'])[^\n"'\\]{3,200}+(?=\\*["'])|[^\s"'`\\;|-][^\s"'`\\;|]{2,200}+)"""
_LITERAL = rf"""{QUOTE}(?P<value>[^\s"'\\,][^\n"'\\]{{2,200}}+){QUOTE}"""
_COMMANDS = {
    "-p": r"(?:sshpass|mongo\w*|login|cqlsh|mosquitto_\w+|unzip|7z)",
    "-P": r"(?:sqlcmd|bcp|mosquitto_\w+|ipmitool|zip|unzip)",
    "-a": r"(?:redis|valkey)-cli",
    "-w": r"ldap[a-z]+",
    "-u": r"(?:curl|wget|https?)",
}
_HASH_SCHEME = r"\$(?:[156y]|2[abxy]|apr1|argon2i?d?|scrypt)\$"
_NOT_CHOSEN = ("pass", "password", "passwd", "pwd", "pw", "token", "x-oauth-basic")


def _is_given(found: re.Match[str]) -> bool:
    """The position leaves no doubt, so anything counts but a stand-in."""
    value = found["value"]
    is_chosen = not is_stand_in(value) and value.lower().removeprefix("api_") not in _NOT_CHOSEN
    return is_chosen or is_surely_a_password(PASSWORD, value)


def _follows(found: re.Match[str], command: str) -> bool:
    near = found.string[max(found.start() - 300, 0) : found.start()]
    line = compiled(r"(?<!\\)\n|(?<!\\)\\n|[;|]|&&").split(near)[-1]
    return compiled(rf"(?<![\w-]){command} ").search(line) is not None


def _is_flags_password(found: re.Match[str]) -> bool:
    # `mysql -p shop` names a database, and asks for the password.
    is_mysql = found["flag"] == "-p" and not found["space"] and _follows(found, r"(?:mysql|mariadb)[\w-]*")
    is_port = compiled(r"\d{1,5}(?::\d+)?").fullmatch(found["value"])
    return (is_mysql or _follows(found, _COMMANDS[found["flag"]])) and not is_port and _is_given(found)


def _is_curls_login(found: re.Match[str]) -> bool:
    return _follows(found, _COMMANDS["-u"]) and _is_given(found)


def _is_curls_cookie(found: re.Match[str]) -> bool:
    return "=" in found["value"] and _is_curls_login(found)  # Without `=`, it names a file.


def _is_password(found: re.Match[str]) -> bool:
    return is_mixed(found["value"]) and is_secret(PASSWORD, found["value"], Form.UNSURE, quoted=True)


def _is_sqls(found: re.Match[str]) -> bool:
    return _is_given(found) and (
        found[0][0] == "I" or is_mixed(found["value"]) or found.string.startswith(";", found.end())
    )


def _is_generated(found: re.Match[str]) -> bool:
    return is_random(found["value"]) and not is_stand_in(found["value"])


def _is_pgpass_line(found: re.Match[str]) -> bool:
    before = found.string[max(found.start() - 100, 0) : found.start()]
    has_host = compiled(r"(?:^|[\s→\"']|\\[nt])[\w.*-]++(?<!\.py|\.js|\.ts|\.go|\.rs|\.md)$").search(before)
    return bool(has_host) and not compiled(r"[0-9a-fA-F:]+").fullmatch(found[0]) and _is_given(found)


class _SecretManifests(Pattern):
    """In a Kubernetes Secret, every value under `data` is one, whatever its name."""

    def spans(self, text: str) -> Iterator[Span]:
        start = 0
        for document in text.split("---"):
            if compiled(r"kind: Secret\b").search(document):
                yield from ((start + begin, start + end, self.kind) for begin, end in self._values(document))
            start += len(document) + 3

    def _values(self, document: str) -> Iterator[tuple[int, int]]:
        depth = None
        for line in self.regex.finditer(document):
            if depth is not None and len(line["indent"]) <= depth:
                depth = None
            if depth is None and line["name"] in ("data", "stringData"):
                depth = len(line["indent"])
            elif depth is not None and line["value"] and not is_stand_in(line["value"][:256]):
                yield line.span("value")


_COLON = (
    rb":(?://[^\s/]{1,400}?@|//[^\s/:@]{0,200}+:[^\s@]{1,200}+@|[^\s:@]{1,200}+@(?:tcp|unix)\("
    rb"|(?:\d{4,5}+|\*):[\w*]|thin:)"
)
_FLAG = rb"-(?:(?<=[ -]-)[puawb]|(?<=sudo -)s|securestring)"
# "Password" in Chinese, Japanese, Korean and Russian, whose letters the rule for names cannot split.
_OTHER_SCRIPTS = ("密码", "密碼", "パスワード", "비밀번호", "ароль")
_OTHER_SPELLINGS = [*_OTHER_SCRIPTS, *(word.encode("unicode_escape").decode() for word in _OTHER_SCRIPTS)]

LOGINS = (
    Pattern(
        "password",
        r"""://[^\s/:@"'\\\[]{0,200}+(?:@[\w.-]{1,80}+)?:(?!\d{1,5}[/?])(?P<value>[^\s"'\\]{1,200}?)"""
        r"""@(?=[\w${\[<%-][^\s/@"'\\]{0,300}+(?!@))(?![\w-]{1,40}+/[\w-]{1,40}+@)""",
        (_COLON,),
        _is_given,
    ),
    Pattern("token", r"://(?<!ssh://)(?P<value>[\w-]{16,200}+)(?::[\w-]{0,16}+)?@", (_COLON,), _is_generated),
    Pattern("password", r""":(?P<value>[^\s:@"'\\]{1,200}+)@(?:tcp|unix)\(""", (_COLON,), _is_given),
    Pattern("password", r""":thin:\w{1,40}+/(?P<value>[^\s@"'\\]{1,200}+)@""", (_COLON,), _is_given),
    Pattern(
        "password",
        rf""":(?:[56]\d{{3}}|\d\d432|\*):[\w*-]{{1,63}}+:[\w.*@-]{{1,63}}+:(?!:)(?P<value>[^\s"\\]{{3,200}}+)(?=$|"|{LINE_BREAK})""",
        (_COLON,),
        _is_pgpass_line,
    ),
    Pattern("password", rf"(?P<flag>-(?<= -)[pPaw])(?P<space> ?)(?:{QUOTE})?{_ARGUMENT}", (_FLAG,), _is_flags_password),
    Pattern(
        "password",
        rf"-(?<=[ -]-)(?:u|user|a|auth|proxy-user)[ =]?(?:{QUOTE})?[\w.@${{}}/-]{{0,64}}+:{_ARGUMENT}",
        (_FLAG,),
        _is_curls_login,
    ),
    Pattern(
        "token",
        rf"-(?<=[ -]-)(?:u|user)[ =]?(?:{QUOTE})?(?P<value>[\w-]{{16,200}}+):(?![\w$])",
        (_FLAG,),
        _is_generated,
    ),
    Pattern("token", rf"-(?<= -)b ?(?:{QUOTE})?{_ARGUMENT}", (_FLAG,), _is_curls_cookie),
    # A password's hash, as in `/etc/shadow` or a table of users, lets anyone try guesses.
    Pattern("password", rf"{_HASH_SCHEME}(?P<value>[\w./+=,$]{{22,300}}+)", (_HASH_SCHEME.encode(),), _is_generated),
    Pattern("password", rf"(?i:identified (?:with \w{{1,40}} )?by) {_LITERAL}", (rb"fied (?:with|by) ",), _is_sqls),
    Pattern(
        "password",
        rf"htpasswd -[a-zA-Z]{{0,4}}b[a-zA-Z]{{0,4}}(?: [^\s\\]{{1,200}}+){{1,2}} (?:{QUOTE})?{_ARGUMENT}",
        (rb"htpasswd -",),
        _is_given,
    ),
    Pattern("password", rf":{_ARGUMENT}(?:{QUOTE})? ?\| ?(?:sudo )?chpasswd", (rb"chpasswd",), _is_given),
    Pattern("password", rf"ConvertTo-SecureString (?:-String )?{_LITERAL}", (_FLAG,), _is_given),
    Pattern(
        "password",
        rf"echo (?:-n )?(?:{QUOTE})?{_ARGUMENT}(?:{QUOTE})? ?\| ?(?:sudo -S|[^|\n]{{1,200}}?--password-stdin)",
        (_FLAG,),
        _is_given,
    ),
    Pattern(
        "password",
        rf"(?:{'|'.join(map(re.escape, _OTHER_SPELLINGS))})"
        rf"(?:[ 是为為は는:：=—-]|\\u(?:662f|4e3a|70ba|306f|b294|ff1a|2014)){{1,4}}+"
        r"(?P<value>[!#-&(-+\--\[\]-_a-~]{6,100}+)",
        (*(word.encode() for word in _OTHER_SCRIPTS), rb"\\u(?:5bc6|30d1|be44|0430\\+u0440)"),
        _is_password,
    ),
    # The second of two literals, as in `auth=("ada", "...")` and `smtp.login("ada", "...")`.
    Pattern(
        "password",
        rf"""(?:[aA]uth(?:enticate)?|[lL]ogin|Credentials?)(?: ?[=:] ?)?"""
        rf"""\({QUOTE}[^\s"'\\]{{1,80}}+{QUOTE}, ?{_LITERAL}""",
        (
            rb"\((?:(?<=auth\()|(?<=auth=\()|(?<=auth: \()|(?<=auth = \()"
            rb"|(?<=login\()|(?<=cate\()|(?<=tial\()|(?<=ials\())\\*+[\"'`][^\s,]{1,200}+,",
        ),
        _is_password,
    ),
    Pattern(
        "password",
        r"""(?<![^\s"'`])(?P<value>[^\s"'`\\]{6,100}+)(?:\\{0,8}["'`])?"""
        r""" (?:as|is) (?:the|my|your|our) (?:\w{1,20} )?password""",
        (rb"password(?:(?<=the password)|(?<=my password)|(?<=our password)|(?<=new password))",),
        _is_password,
    ),
    Pattern(
        "token",
        r"[?&](?i:sig|(?:x-amz-|x-goog-)?(?:signature|credential)|code)=(?P<value>[\w%.~+/=-]{12,}+)",
        (rb"=(?:(?<=sig=)|(?<=signature=)|(?<=credential=)|(?<=[?&]code=))",),
        _is_generated,
    ),
    _SecretManifests(
        "key",
        rf"""(?:^|{LINE_BREAK})(?: {{0,8}}+{LINE_NUMBER})?(?P<indent> {{0,40}}+)(?P<name>[\w.-]{{1,253}}+):"""
        rf"""(?: (?:{QUOTE})?(?P<value>[^\s"'\\{{|>][^\s"'\\]{{3,}}+))?""",
        (rb"kind: secret",),
    ),
)
