// A repeated messageId is a free retry, so the shell makes a new one each time. POSIX tools only.
const FRESH_ID = `'"$(od -An -N8 -tx1 /dev/urandom | tr -dc 0-9a-f)"'`;

/** @type {(url: string, token: string) => string} */
function curlCommand(url, token) {
  const parts = [{ kind: 'text', text: 'How is the date of Easter calculated?' }];
  const message = { role: 'user', kind: 'message', messageId: 'ID', parts };
  const request = { jsonrpc: '2.0', id: 1, method: 'message/send', params: { message } };
  return [
    `curl -sS '${url}/api/v1/a2a'`,
    `-H 'Authorization: Bearer ${token}'`,
    `-H 'Content-Type: application/json'`,
    `-d '${JSON.stringify(request).replace('ID', FRESH_ID)}'`,
    // On stderr, so that the reply can still be piped to jq.
    String.raw`-w '%{stderr}\nHTTP %{http_code}\n'`,
  ].join(' ');
}

/** @param {{ url: string, token: string, key: string, consoleLink: string }} details */
export function welcome({ url, token, key, consoleLink }) {
  return `
Ostiary is running with the example skills. Ask a question as a caller on the Pro plan:

${curlCommand(url, token)}

Pro allows two questions a minute, so the third gets HTTP 429.
The skills whose names start with calendar_ are imported from an OpenAPI document.

Agent card  ${url}/.well-known/agent-card.json
MCP         ${url}/mcp (with the same bearer token, or sign in when your client asks)
Portal      ${url}/portal
API key     ${key} (for signing in; it works for a day)
Console     ${consoleLink}

"npm run traffic" in another terminal fills the console's charts. Ctrl-C stops everything.
`;
}
