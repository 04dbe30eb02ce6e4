"""Each rule in many spellings, with the look-alikes that must stay."""

import base64
import json
import random
import re
import string
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replay.masking.exported import EXPORTED
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.masking.personal import PERSONAL
from replay.masking.secrets import CREDENTIALS
from replay.model import placeholders
from tests.support.planted import drawn, leaks

KEY = Key(b"test")
CAPTURE, EXPORT = Masker(KEY), Masker(KEY, EXPORTED)
HEX = "0123456789abcdef"
UUID = "3f8a1c52-7be4-4d19-a6c0-92e5d7b8f143"
COMMIT = drawn(40, HEX)
GENERATED = [drawn(32), drawn(32, HEX), drawn(24, string.ascii_lowercase + string.digits), drawn(43) + "=", UUID]
CHOSEN = ["hunter" + "22", "Tr0ub4" + "dor!x", "Summer" + "2031", "s3cr3t" + "_pw9", "p@ssW" + "0rdy"]
WORD = "sword" + "fish"


def lines(text):
    """One text a line. `¶` is a line break inside it, and `§` is where the secret goes."""
    return [line.replace("¶", "\n") for line in textwrap.dedent(text).strip().split("\n")]


ANY_NAME = lines(r"""
    NAME=§
    export NAME="§"
    NAME='§' ./serve --port 80
    docker run -e NAME=§ app
    ENV NAME §
    $env:NAME = "§"
    NAME ?= §
    NAME: §¶other: 1
      - NAME=§
    NAME: >-¶  §¶next: 1
    - name: NAME¶  value: "§"
        7→- name: NAME¶    8→  value: §
    [section]¶NAME = §
    {"NAME": "§", "n": 1}
    {"name": "NAME", "value": "§"}
    {'NAME': '§'}
    'NAME' => '§',
    <NAME>§</NAME>
    <add key="NAME" value="§" />
    <entry key="NAME">§</entry>
    <name>NAME</name>¶<value>§</value>
    tool --NAME § --verbose
    tool --NAME=§
    const NAME: string = "§";
    NAME := "§"
    var NAME string = "§"
    char NAME[] = "§";
    connect(host, NAME="§", port=1)
    os.environ["NAME"] = "§"
    os.getenv("NAME", "§")
    process.env.NAME || "§"
    #define NAME "§"
    if NAME == "§":
    ${NAME:-§}
    https://example.com/a?x=1&NAME=§&y=2
    Server=db;NAME=§;Encrypt=true
    config/prod.env:12:NAME=§
    +NAME=§
    **NAME:** `§`
    | NAME | § |
    the NAME is §, I think
""")
KEY_NAMES = "AZURE_OPENAI_KEY SECRET_KEY_BASE stripeKey x-api-key clientSecret npm.authToken APIKEY token_github"
PASSWORD_NAMES = "DB_PASS PGPASSWORD adminPassword smtp-pwd spring.datasource.password JWT_SECRET"
KEYS = lines(r"""
    Authorization: Token §
    curl -H 'Authorization: SSWS §' https://example.com
    Proxy-Authorization: Negotiate §
    {"headers": {"Authorization": "ApiKey §"}}
    Authorization: §
    Authorization: Digest username="ada", response="§"
    send Bearer § with it
    Set-Cookie: sid=§; Path=/
    curl -s -b "theme=dark; sid=§" https://example.com
    curl -b sid=§ https://example.com
    //registry.example.com/:_authToken=§
    {"auths": {"example.com": {"auth": "§"}}}
    aws configure set aws_secret_access_key §
    api_keys = ["§"]
    api_keys:¶  - QQQ¶  - §
    Here is my API key:¶§
    The access token for the staging cluster is §.
    https://example.com/blob?sv=2024&sig=§
    kind: Secret¶data:¶  anything: §¶type: Opaque
""")
PASSWORDS = lines(r"""
    my password is §
    The password for the admin account is §.
    I changed my password to § yesterday
    I set the password to § and it is fine
    The password to server01 is §
    page.getByLabel("Password").fill("§")
    credentials: ada / §
    密码是§
    log in with user ada and password §
    Use § as the password
    Mein Passwort ist §
    ada / pw: §
    user.setPassword("§")
    smtp.login("ada", "§")
    requests.get(url, auth=("ada", "§"))
    connect(user=ada, password=§)
""")
EVEN_WORDS = lines(r"""
    {"password": "§"}
    {"dbPassword":"§"}
    DB_PASS=§
    password=§
    db:¶  password: §¶  port: 5432
    [client]¶password = §
    POSTGRES_PASSWORD: §
    My password is §.
    login --password §
    redis://:§@cache:6379/0
    amqp://ada:§@queue/
    ada:§@tcp(db:3306)/shop
    jdbc:oracle:thin:ada/§@db:1521:shop
    machine example.com login ada password §
    machine example.com¶  login ada¶  password §
    db.example.com:5432:shop:ada:§
    requirepass §
    mysql -u root -p§ shop
    sshpass -p '§' ssh ada@db
    docker login -u ada -p § example.com
    echo "§" | sudo -S true
    redis-cli -h cache -a § ping
    curl -s \¶  -u ada:§ https://example.com
    CREATE USER ada IDENTIFIED BY '§';
    ALTER ROLE ada WITH PASSWORD '§';
""")
ORDINARY = lines(rf"""
    {{"password": "Enter your password", "token": "hello", "key": "Enter", "secret": true}}
    {{"password": "Password", "confirmPassword": "Confirm password", "forgotPassword": "Forgot it?"}}
    {{"password": "Contraseña", "new_password": "新密码", "api_key": "YOUR_API_KEY", "secret": "<secret>"}}
    {{"required": ["password", "username"], "password": {{"type": "string", "description": "Eight letters"}}}}
    {{"max_tokens": 128000, "input_tokens": 1234567, "model_key": "claude-3-5-sonnet-20241022"}}
    {{"id": "toolu_{drawn(24)}", "call_id": "call_{drawn(32)}", "item": "rs_{drawn(50, HEX)}"}}
    {{"prompt_cache_key": "{drawn(32)}", "idempotencyKey": "{UUID}", "sort_key": "{drawn(20)}"}}
    {{"nextPageToken": "{drawn(40)}", "cursor": "c1_{drawn(40)}", "continuation_token": "{drawn(30)}"}}
    {{"key": "{UUID}", "session_id": "{UUID}", "commit": "{COMMIT}", "api_key_id": "{drawn(20)}"}}
    {{"key": "uploads/{drawn(24)}", "customer": "cus_{drawn(14)}", "order": "order_{drawn(32, HEX)}"}}
    "integrity": "sha512-{drawn(86)}=="
    Next page token: {drawn(30)}
    commit {COMMIT}¶    Fix the token parser
    PWD=/srv/app OLDPWD=/srv
    DB_PASSWORD=${{DB_PASSWORD}} API_KEY=$OPENAI_KEY TOKEN=%TOKEN% SECRET=$(cat file)
    password: "{{{{ vault_password }}}}"¶token: ${{{{ secrets.NPM_TOKEN }}}}
    DB_PASSWORD=¶DB_HOST=db01.example.com
    API_KEY=your-api-key-here¶OPENAI_API_KEY=sk-...¶PASSWORD=********
    PASSWORD_FILE=/run/secrets/db¶PASSWORD_MIN_LENGTH=12¶TOKEN_URL=https://example.com/oauth2/token
    postgres://user:password@localhost/db postgres://app:${{PASS}}@db/x http://localhost:8080/@ada
    ACCESS_TOKEN = "access_token"¶RESET_PASSWORD = "auth/reset-password"
    def login(user, password: str, api_key: SecretStr | None = None):
    password: string;¶token: Uint8Array
    password: SecretStr
        self.password = candidate
    password = hashed_value
    password = request.form["password"]
    login(password=password1, key=sha256_digest, token=args.token2)
    if password != password2: use(PKCS11_PROMPT, "ftp://[user[:pass]]@host", "socks://<user>:<password>@proxy")
    const user = {{¶  password: hashed¶}}
    const secret = await vault.read(path)
    input("Password: ") + "x" + input("Password: ")
    print("password=" + password + ", user=" + user)
    password: The user's password, at least 8 characters.
    The password is incorrect. My password is expired. The password is case-sensitive.
    The secret is patience. Change password v2.1.0. "password": "required|min:8"
    f(({{accessToken:e,userRole:t}})=>{{this.apiKey=n}}); get_secret("S3_API_KEY"); pass `strict=True`
    Reset your password tomorrow. The key is sha256. The password is base64-encoded.
    The password is 12 characters long. Basic authentication takes a bearer token.
    usage: tool --password PASSWORD --api-key <key> --token-file token.txt
    curl -b cookies.txt https://example.com && git checkout -b fix=2024 && echo $1$2 costs $5$
    {{"password": "at least 8 characters"}}¶password: the account that logs in
    mkdir -p build2024 && docker run -p 8080:80 -u 1000:1000 app && mysql -p shop
    first_pass = "lexer"; bypass = "cache123"; monkey = "{drawn(20)}"; author = "ada1815"
    --- PASS: TestLogin2 (0.00s)¶PASS src/app2.test.js
    eos_token = "<|endoftext|>"; key = "user:1234:profile"
    secretKeyRef:¶  name: db-credentials¶  key: password
    if line.startswith("-----BEGIN RSA PRIVATE KEY-----"):¶    return load_pem_private_key(line)
    pip install sk-learn-contrib-lightning; kubectl logs api-7d9f8b6c5d-x2x4z
""")


def spellings(text):
    """As plain text, as a tool's result, and as a tool's arguments inside a string."""
    yield text, CAPTURE.text(text)
    yield text, json.loads(CAPTURE.body(json.dumps({"content": text}).encode()))["content"]
    arguments = json.dumps({"arguments": json.dumps({"text": text})})
    yield text, json.loads(json.loads(CAPTURE.body(arguments.encode()))["arguments"])["text"]
    if text.startswith('{"'):
        yield text, CAPTURE.body(text.encode()).decode()


def assert_masked(form, secret):
    for text, masked in spellings(form.replace("§", secret).replace("QQQ", drawn(21))):
        assert leaks(masked, secret) == [], text
        assert masked.startswith(text[:2]) or form.startswith("§")
        assert CAPTURE.text(masked) == masked


@pytest.mark.parametrize("form", ANY_NAME)
def test_one_rule_serves_every_syntax(form):
    for names, secrets in ((KEY_NAMES, GENERATED), (PASSWORD_NAMES, CHOSEN + GENERATED[:2])):
        for name in names.split():
            for secret in secrets:
                assert_masked(form.replace("NAME", name), secret)


@pytest.mark.parametrize(
    ("form", "secrets"),
    [
        *((form, GENERATED) for form in KEYS),
        *((form, CHOSEN) for form in PASSWORDS),
        *((form, [WORD, *CHOSEN[:4]]) for form in EVEN_WORDS),
    ],
)
def test_a_secret_is_known_by_its_surroundings(form, secrets):
    for secret in secrets:
        assert_masked(form, secret)


@pytest.mark.parametrize("text", ORDINARY)
def test_look_alikes_stay(text):
    assert [masked for _, masked in spellings(text) if masked != text] == []


@pytest.mark.parametrize(
    "token",
    [
        "acme_" + drawn(36),
        "zq.pt." + drawn(43),
        "newco_sk_" + drawn(32, HEX),
        "wk_live_" + drawn(20),
        "5512873094:" + "AA" + drawn(33),
    ],
)
def test_an_unknown_vendors_token_is_known_by_its_shape(token):
    assert_masked("try\n§ next", token)


@pytest.mark.parametrize(
    "data",
    [
        {"command": ["tool", "--api-key", GENERATED[0]]},
        {"env": [{"name": "DB_PASS", "value": GENERATED[0]}]},
        {"headers": [["X-Auth-Token", GENERATED[0]]]},
        {"apiKeys": [drawn(20), GENERATED[0]]},
        {"selector": "#password", "value": GENERATED[0]},
        {"SessionToken": GENERATED[0] * 40},
    ],
)
def test_a_secret_is_known_by_its_place_in_json(data):
    for body in (data, {"arguments": json.dumps(data)}):
        assert leaks(CAPTURE.body(json.dumps(body).encode()).decode(), GENERATED[0]) == []


def test_a_masked_number_in_json_inside_a_string_becomes_a_string():
    body = json.dumps({"arguments": json.dumps({"password": 48151623, "card": 4111111111111111, "n": 7})})
    arguments = json.loads(json.loads(EXPORT.body(body.encode()))["arguments"])
    assert arguments.pop("n") == 7
    assert all(re.fullmatch(placeholders.REDACTED, value) for value in arguments.values())


KEY_LINES = textwrap.wrap(base64.b64encode(random.Random(5).randbytes(344)).decode(), 64)
PEM = ["-----BEGIN " + "PRIVATE KEY-----", *KEY_LINES, "-----END " + "PRIVATE KEY-----"]


@pytest.mark.parametrize("part", [slice(None), slice(5), slice(3, None)], ids=["whole", "no end", "no start"])
@pytest.mark.parametrize(
    "line",
    [
        "{1}\n",
        "{1}\r\n",
        "{1} ",
        "{1}\\n",
        "{0:6}\t{1}\n",
        "{0:6}→{1}\n",
        "deploy/certificates/production/server.key:{0}:{1}\n",
        "-{1}\n",
        "+{1}\n",
        "# {1}\n",
        '    "{1}\\n" +\n',
        "2031-01-02T10:00:0{0}Z app[web.1] | {1}\n",
    ],
)
def test_a_private_key_is_masked_under_any_prefix(line, part):
    text = "".join(line.format(number, each) for number, each in enumerate(PEM[part]))
    for _, masked in spellings(f"{text}\nDone with {COMMIT}."):
        assert [leak for each in KEY_LINES for leak in leaks(masked, each)] == []
        assert masked.endswith(f"Done with {COMMIT}.")


@pytest.mark.parametrize("data", [PEM, [{"line": 1, "text": each} for each in PEM]])
def test_a_private_key_is_masked_as_a_list_of_lines(data):
    for body in (data, json.dumps(data)):
        masked = CAPTURE.body(json.dumps({"lines": body}).encode()).decode()
        assert [leak for each in KEY_LINES for leak in leaks(masked, each)] == []
        assert json.loads(masked)


@pytest.mark.parametrize("header", [b"\x30\x82\x04\xa4\x02\x01\x00\x02", b"openssh-key-v1\0", PEM[0].encode()])
def test_a_private_key_is_known_by_its_first_bytes(header):
    encoded = base64.b64encode(header + random.Random(6).randbytes(900)).decode()
    assert_masked("§", encoded)


def test_an_encrypted_key_in_source_code_is_masked_after_its_headers():
    headers = ["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-256-CBC", ""]
    masked = CAPTURE.text("".join(f"  '{each}\\n' +\n" for each in [PEM[0], *headers, *KEY_LINES]))
    assert [leak for each in KEY_LINES for leak in leaks(masked, each)] == []


def test_a_certificate_stays():
    certificate = "\n".join(["-----BEGIN CERTIFICATE-----", *KEY_LINES[::-1], "-----END CERTIFICATE-----"])
    assert CAPTURE.text("\n".join([*PEM, certificate])).endswith(certificate)


@pytest.mark.parametrize(
    ("form", "number"),
    [
        ("pay § NOW", "GB82 WEST 1234 5698 7654 32"),
        ("pay § EUR", "BE68 5390 0754 7034"),
        ("to §.", "DE89370400440532013000"),
        ("he is §", "078-05-1120"),
        ("she is §", "QQ 12 34 56 C"),
        ("ele é §", "529.982.247-25"),
        ("es §", "12345678Z"),
        ("是§", "11010519491231002X"),
        ("My SSN is §", "078051120"),
        ("Passport No.: §", "C01X00T478"),
        ('{"nationalId": §}', "8001015009087"),
        ('{"bank_account_number": "§"}', "31926819"),
        ("sort code §", "60-16-13"),
        ("Routing #: §", "021000021"),
    ],
)
def test_national_ids_and_bank_numbers_are_personal(form, number):
    text = form.replace("§", number)
    masked = Masker(KEY, CREDENTIALS + PERSONAL).body(text.encode()).decode()
    assert re.sub(f'"?{placeholders.REDACTED}"?', "§", masked) == form.replace('"§"', "§")
    assert CAPTURE.text(text) == text


@pytest.mark.parametrize("run", [drawn(24), drawn(32, HEX), COMMIT, f"{drawn(17)}/{drawn(9)}+{drawn(14)}=="])
@pytest.mark.parametrize("form", ["see § there", "https://example.com/files/§/view", '{"note": "a\\n§"}'])
def test_only_an_export_masks_a_random_run(form, run):
    text = form.replace("§", run)
    assert leaks(EXPORT.text(text), run) == []
    assert EXPORT.text(text).startswith(form.partition("§")[0])
    assert CAPTURE.text(text) == text


@pytest.mark.parametrize(
    "text",
    [
        f"{UUID} job-{UUID} toolu_{drawn(24)} chatcmpl-{drawn(29)} req_{drawn(32, HEX)}",
        "meta-llama/Llama-4-Maverick-17B-128E-Instruct-FP8 us.anthropic.claude-3-7-sonnet-20250219-v1:0",
        "AbstractSingletonProxyFactoryBean src/components/UserProfileSettings/index test_utf8_and_sha256_round_trip",
        "GB83 WEST 1234 5698 7654 32, order 123456789, sin(0.5235987), 2031-01-02, 000-12-3456",
        json.dumps({"id": drawn(22), "signature": drawn(120), "url": f"data:image/png;base64,{drawn(90)}"}),
    ],
)
def test_an_export_keeps_ids_and_names(text):
    assert EXPORT.body(text.encode()).decode() == text


FRAGMENTS = st.sampled_from(
    [*ANY_NAME, *KEYS, *PASSWORDS, *EVEN_WORDS, "password", "§", '"', "'", "\\", "\n", ":", "=", ",", " ", "é", *PEM]
)
TEXTS = st.builds(
    lambda parts, name, secret: "".join(parts).replace("NAME", name).replace("§", secret),
    st.lists(FRAGMENTS, max_size=5),
    st.sampled_from([*KEY_NAMES.split(), *PASSWORD_NAMES.split(), "cookie"]),
    st.sampled_from([*GENERATED, *CHOSEN, WORD, "48151623", ""]),
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TEXTS, TEXTS, st.sampled_from([CAPTURE, EXPORT]))
def test_a_text_is_masked_alike_wherever_it_comes_back(text, neighbour, masker):
    in_reply = json.dumps({"text": text}, ensure_ascii=False)
    in_request = json.dumps({"other": neighbour, "text": text}).replace("/", "\\/").replace("<", "\\u003c")
    first, second = (json.loads(masker.body(body.encode()))["text"] for body in (in_reply, in_request))
    assert first == second == masker.text(text)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TEXTS, TEXTS, st.sampled_from([CAPTURE, EXPORT]))
def test_json_stays_valid_and_a_second_pass_changes_nothing(text, other, masker):
    masked = masker.body(json.dumps({"arguments": json.dumps({"a": text, "password": other, "n": 1})}).encode())
    assert list(json.loads(json.loads(masked)["arguments"])) == ["a", "password", "n"]
    assert masker.body(masked) == masked


@pytest.mark.parametrize("form", ["ENCRYPTION_SALT={}", 'export SLACK_SIGNING="{}"', "docker run -e WIDGET={} app"])
@pytest.mark.parametrize("secret", [drawn(32), drawn(32, HEX)])
def test_a_variable_of_any_name_that_holds_a_random_value(form, secret):
    assert leaks(CAPTURE.body(json.dumps([form.format(secret)]).encode()).decode(), secret) == []


@pytest.mark.parametrize(
    "text", [f"BUILD_ID={drawn(32)}", f"GIT_HEAD={COMMIT}", f"RUN={UUID}", "MODEL=claude-sonnet-4-5-20250929-v1"]
)
def test_a_variable_that_holds_an_id_stays(text):
    assert CAPTURE.text(text) == text


@pytest.mark.parametrize("form", ["htpasswd -b .htpasswd bob {}", "htpasswd -nb bob {}", "echo 'bob:{}' | chpasswd"])
def test_commands_that_set_a_password(form):
    assert re.sub(placeholders.REDACTED, "{}", CAPTURE.text(form.format(CHOSEN[1]))) == form


@pytest.mark.parametrize("form", ['{{"password": "{}"}}', "DB_PASSWORD={}", "postgres://app:{}@db/shop"])
@pytest.mark.parametrize("password", ["Xk9<mP2q>zz", "Xk9(mP2q)", "%Xk9mP2q%", "$Welcome1", "changeme12", "p@ss/w0rd"])
def test_a_password_may_look_like_code_or_a_stand_in(form, password):
    assert re.sub(placeholders.REDACTED, "_", CAPTURE.text(form.format(password))) == form.format("_")


@pytest.mark.parametrize(
    ("form", "password"), [('password = "{}"', "Summer 2024!"), ("SMTP_PASS={}\nPORT=25", "qwtz hbnm plkj rewq")]
)
def test_a_password_may_hold_spaces(form, password):
    assert re.sub(placeholders.REDACTED, "{}", CAPTURE.text(form.format(password))) == form


@pytest.mark.parametrize(
    "form", ["DB_PASSWORD=§", 'password = "§"', '{"password": "§"}', "mysql --password=§ shop", "db:\n  password: §\n"]
)
def test_a_password_may_hold_any_word(form):
    passwords = ["sample#Rate99", "your2024Pass!", "foo8Bar!x92", "bar_none_77x", "SUPER_SECRET_99", "Pa$$w0rd"]
    if not form.startswith("db:"):  # Unquoted after a colon, these are as likely variables.
        passwords += ["my_db_password", "acme_prod_password", "Secret_Password"]
    for password in passwords:
        for _, masked in spellings(form.replace("§", password)):
            assert re.sub(placeholders.REDACTED, "§", masked) == form


@pytest.mark.parametrize("form", ["DB_PASSWORD=§\nPORT=25", "db:\n  password: §\n"])
def test_a_passphrase_needs_no_quotes(form):
    for _, masked in spellings(form.replace("§", "purple otter juggles teapots")):
        assert re.sub(placeholders.REDACTED, "§", masked) == form


@pytest.mark.parametrize(
    "form", ["root:$6$§:19000:0:99999:7:::", "1|ada|$2b$12$§|", "$argon2id$v=19$m=65536,t=3,p=4$§"]
)
def test_a_passwords_hash_is_masked(form):
    assert_masked("see\n" + form, drawn(16) + "$" + drawn(43))


@pytest.mark.parametrize("form", ["password: §", "DB_PASS=§", "my password is §"])
def test_a_password_may_end_in_a_dollar_sign(form):
    assert_masked(form, "hunter" + "22$")
    assert_masked(form, WORD + "$")


def test_a_variable_may_end_in_a_dollar_sign():
    code = "const token = this.token$; login(password=password$)"
    assert CAPTURE.text(code) == code
