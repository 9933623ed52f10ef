import { useState } from 'preact/hooks';
import { shellWord, type Overview } from '../contract';
import { Card, Copyable } from '../parts';

const json = (value: object): string => JSON.stringify(value, null, 2);

/** For each client, what to do and what to paste. `id` is what the client will call the gateway. */
function recipes(id: string, url: string): [client: string, steps: string, text: string][] {
  const quoted = shellWord(url);
  return [
    [
      'Claude',
      'Under Customize, open Connectors, and add a custom connector with this address. On a Team or Enterprise plan, an owner adds it.',
      url,
    ],
    [
      'ChatGPT',
      'In the settings, under Security and login, turn on developer mode. Then open Plugins, and add one with this address and OAuth.',
      url,
    ],
    [
      'Claude Code',
      'Run this command. Then type /mcp in Claude Code to sign in.',
      `claude mcp add --transport http --scope user ${id} ${quoted}`,
    ],
    [
      'Codex',
      'Run this command, which also starts the sign-in.',
      `codex mcp add ${id} --url ${quoted}`,
    ],
    ['Cursor', 'Add this to ~/.cursor/mcp.json.', json({ mcpServers: { [id]: { url } } })],
    [
      'Gemini CLI',
      `Run this command. Then type /mcp auth ${id} in Gemini CLI to sign in.`,
      `gemini mcp add --transport http --scope user ${id} ${quoted}`,
    ],
    [
      'VS Code',
      'Add this to .vscode/mcp.json.',
      json({ servers: { [id]: { type: 'http', url } } }),
    ],
    [
      'Other',
      'Most apps take the address as it is. For one that runs only local servers, use this.',
      json({ mcpServers: { [id]: { command: 'npx', args: ['-y', 'mcp-remote', url] } } }),
    ],
  ];
}

export function Connect({ overview: { name, publicUrl, mayMakeKeys } }: { overview: Overview }) {
  const id =
    name
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.join('-') ?? 'gateway';
  const mcpUrl = `${publicUrl}/mcp`;
  const all = recipes(id, mcpUrl);
  const [chosen, setChosen] = useState(0);
  const [client, steps, text] = all[chosen]!;
  const usage = shellWord(`${publicUrl}/api/v1/usage`);
  return (
    <>
      <Card title="From an AI app">
        <p>
          The app will open a page on which you sign in and allow it. You can revoke it later, under{' '}
          <a href="#apps">Apps</a>.
        </p>
        <div class="tabs" role="group" aria-label="Your app">
          {all.map(([label], at) => (
            <button key={label} aria-pressed={at === chosen} onClick={() => setChosen(at)}>
              {label}
            </button>
          ))}
        </div>
        <p>{steps}</p>
        <Copyable text={text} what={`the text for ${client}`} />
      </Card>
      <Card title="From your own program">
        <p>
          Send your API key as a bearer token.{' '}
          {mayMakeKeys && (
            <>
              You can make one under <a href="#keys">Keys</a>.
            </>
          )}
        </p>
        <dl class="facts">
          <dt>MCP</dt>
          <dd>
            <code>{mcpUrl}</code>
          </dd>
          <dt>A2A</dt>
          <dd>
            <code>{publicUrl}/api/v1/a2a</code>
          </dd>
          <dt>Agent card</dt>
          <dd>
            <code>{publicUrl}/.well-known/agent-card.json</code>
          </dd>
        </dl>
        <p>This command checks a key, and costs nothing.</p>
        <Copyable text={`curl ${usage} -H "Authorization: Bearer $API_KEY"`} what="the command" />
      </Card>
    </>
  );
}
