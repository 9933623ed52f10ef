// How the console and the command line word a grant.

import type { GrantView } from '../schemas/index.js';

// A registered client's id ends in a signature, of which this much tells clients apart.
const SHOWN_ID_LENGTH = 6;

/** What an app cannot choose freely: the host of its metadata document, or the end of its id. */
export function originOfApp(client: string): string {
  if (/^https?:/.test(client) && URL.canParse(client)) return new URL(client).host;
  return `…${client.slice(-SHOWN_ID_LENGTH)}`;
}

/** The name is the app's own claim. It comes last, so that it cannot imitate or displace the host. */
export function describeApp({ client, clientName }: Pick<GrantView, 'client' | 'clientName'>) {
  return `${originOfApp(client)} “${clientName}”`;
}

/** What the grant is narrowed to, or nothing if it is not. */
export function describeGrantScope({ services, readOnly, resource }: GrantView): string {
  const narrowings = [
    services?.join(', '),
    readOnly && 'read-only skills',
    resource !== '/' && `at ${resource}`,
  ];
  return narrowings.filter(Boolean).join('; ');
}
