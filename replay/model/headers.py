"""The HTTP headers that name a request."""

REQUEST_ID_HEADERS = ("request-id", "x-request-id", "x-amzn-requestid")
