"""What obstore's errors mean, in words of ours. Its own hold whole URLs, and so are never quoted.

Most are of one class, so their text is all that tells them apart.
"""

import errno
import re
from http import HTTPStatus

from feedline.errors import ReadError, first_line
from feedline.storage.remote.stores import CredentialsError, Store

_STATUS = re.compile(r"non-2xx status code: (\d{3})")
_CODE = re.compile(r"<Code>([\w.]{1,60})</Code>")
_KIND = re.compile(r"HttpError \{\s*kind: (\w+)")
_SYSTEM_CAUSE = re.compile(r'Os \{\s*code: \d+,\s*kind: \w+,\s*message: "([^"]*)"')
_TOKEN_REQUEST = re.compile(r"TokenRequest|Error performing token request|az account get-access")
_ENDPOINTS = {"s3": "AWS_ENDPOINT_URL", "gs": "GOOGLE_BASE_URL", "az": "AZURE_STORAGE_ENDPOINT"}
_LOGINS = {
    "s3": "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE (after `aws sso login` "
    "if it uses SSO). For a public bucket, set AWS_SKIP_SIGNATURE=true",
    "gs": "set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`. For "
    "a public bucket, set GOOGLE_SKIP_SIGNATURE=true",
    "az": "set AZURE_STORAGE_ACCOUNT_NAME, with AZURE_STORAGE_ACCOUNT_KEY or "
    "AZURE_STORAGE_SAS_TOKEN. For a public container, set AZURE_SKIP_SIGNATURE=true",
}
_HTTP_LOGIN = "check the login in the URL, or sign it again if it has expired"


def status_of(error: Exception) -> int:
    """Of the server's answer about the object; 0 if there was none."""
    found = _STATUS.search(text := str(error))
    return int(found[1]) if found and not _TOKEN_REQUEST.search(text) else 0


def code_of(error: Exception) -> str:
    """The store's name for the error, such as NoSuchKey."""
    return found[1] if (found := _CODE.search(str(error))) else ""


def is_absent(error: Exception) -> bool:
    return status_of(error) in (404, 410) and not _lacks_bucket(error)


def may_be_region(error: Exception) -> bool:
    """An answer to HEAD has no body to name the cause."""
    is_vague = status_of(error) == 400 and code_of(error) in ("", "AuthorizationHeaderMalformed")
    return is_vague or "BareRedirect" in str(error)


def of_opening(error: Exception, url: str) -> ReadError:
    """For an error in making the client."""
    scheme = url.partition("://")[0]
    if isinstance(error, ImportError):
        return ReadError(f"{url} needs boto3; install it with: pip install 'feedline[cloud]'")
    if scheme not in _LOGINS:
        return ReadError(f"{url} is not a valid URL; check its spelling.")
    is_quotable = isinstance(error, CredentialsError | OSError)
    cause = f" ({first_line(error).rstrip('.')})" if is_quotable else ""
    return ReadError(f"{url}: no credentials could be loaded{cause}; {_LOGINS[scheme]}.")


def of_request(error: Exception, url: str, store: Store, has_answered: bool) -> Exception:
    """A server that `has_answered` is expected back, and one that has not is probably misspelt."""
    text, scheme = str(error), url.partition("://")[0]
    if status := status_of(error):
        return _of_status(error, status, url, store)
    if _TOKEN_REQUEST.search(text) or "External AWS credential provider" in text:
        if has_answered:
            return OSError(errno.EAGAIN, "the credentials could not be renewed")
        return of_opening(error, url)
    if "RangeNotSupported" in text or "NotPartial" in text or "UnexpectedRange" in text:
        return _refusal(url, "its server ignores ranges", "download it, or use another server")
    if "MissingContentLength" in text:
        return _refusal(url, "its server does not give its size", "check that the URL is a file's")
    if re.search("Could not parse path|InvalidPath|EmptySegment|BadSegment", text):
        cause = 'a key there has "//", a part that is "." or "..", or a control character'
        return _refusal(url, cause, "rename that object")
    if "BareRedirect" in text and scheme == "s3":
        return _refusal(url, "its bucket is in another region", "set AWS_REGION to that one")
    kind = found[1] if (found := _KIND.search(text)) else ""
    if kind == "Connect" or "ConnectError" in text:
        cause = _connection_cause(text)
        if has_answered:
            return OSError(errno.EHOSTUNREACH, cause)
        server = f" {store.endpoint}" if re.fullmatch(r"[^@?]+", store.endpoint) else ""
        what = _ENDPOINTS.get(scheme, "the URL")
        cure = f"check {what} and the network"
        return _refusal(url, f"its server{server} does not answer ({cause})", cure)
    if kind == "Timeout":
        return OSError(errno.ETIMEDOUT, f"nothing came for {store.target.stall:.3g} s")
    if "kind: Builder" in text or "InvalidUri" in text:
        what = _ENDPOINTS.get(scheme, "its spelling")
        return _refusal(url, "its server's address is not valid", f"check {what}")
    if "kind: Redirect" in text or "BareRedirect" in text:
        return _refusal(url, "its server's redirections lead nowhere", "check the URL")
    if kind:
        cause = "the answer was cut short" if "kind: Body" in text else "the connection was lost"
        return OSError(errno.ECONNRESET, cause)
    cause = f"the answer was not understood ({type(error).__name__})"
    return _refusal(url, cause, f"check {_ENDPOINTS.get(scheme, 'the URL')}")


def _of_status(error: Exception, status: int, url: str, store: Store) -> Exception:
    scheme, code = url.partition("://")[0], code_of(error)
    phrase = next((each.phrase for each in HTTPStatus if each == status), "")
    answer = f"{status} {code or phrase}".strip()
    if status in (408, 429) or (status >= 500 and status != 501) or code == "RequestTimeout":
        return OSError(errno.EAGAIN, answer)
    if _lacks_bucket(error):
        cure = f"check its name and {_ENDPOINTS.get(scheme, 'the URL')}"
        return _refusal(url, f"there is no such bucket ({answer})", cure)
    if status in (404, 410):
        return _refusal(url, f"it does not exist ({answer})", "check the URL, or put it back")
    if code == "InvalidObjectState":
        return _refusal(url, f"it is in archival storage ({answer})", "restore it first")
    if status in (401, 403) or code in ("ExpiredToken", "InvalidToken"):
        if store.lacks_credentials:
            return _refusal(url, f"no credentials were found ({answer})", _LOGINS[scheme])
        others = f"check that the credentials may read and list it, or {_LOGINS.get(scheme)}"
        cure = others if scheme in _LOGINS else _HTTP_LOGIN
        return _refusal(url, f"access is denied ({answer})", cure)
    return _refusal(url, f"its server answers {answer}", "check the URL and the credentials")


def _lacks_bucket(error: Exception) -> bool:
    return code_of(error) in ("NoSuchBucket", "ContainerNotFound")


def _connection_cause(text: str) -> str:
    if "dns error" in text:
        return "its name is not known"
    if "InvalidCertificate" in text:
        return "its certificate is not trusted; SSL_CERT_FILE names others"
    return found[1] if (found := _SYSTEM_CAUSE.search(text)) else "no connection could be made"


def _refusal(url: str, cause: str, cure: str) -> ReadError:
    return ReadError(f"{url} cannot be read: {cause}; {cure}.")
