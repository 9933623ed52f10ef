import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import type { Snapshot } from '../../catalog/snapshot.js';
import { PORTAL_PATHS } from '../../contract/portal.js';
import { countOf } from '../../contract/wording.js';
import { isLoopbackRedirect, type Client } from '../../identity/grants/client-metadata.js';
import { isReadOnly } from '../../identity/grants/narrowing.js';
import type { OAuthError } from '../../identity/grants/oauth-error.js';
import type { Person } from '../../identity/people/people.js';
import { OAUTH_PATHS } from '../../identity/resources.js';
import { html } from '../portal/html.js';
import { browserPathOf } from '../portal/page.js';

interface Shown {
  client: Client;
  redirectUri: string;
  person: Person;
  plan: string | null;
  /** The services that the person may use, each with the skills that they may use. */
  services: { id: string; skills: SkillConfig[] }[];
  /** The page's own path and query, below `publicUrl`. */
  url: string;
  /** The encrypted authorization request, which the form sends back. */
  encrypted: string;
}

/** Where a redirect URI leads. After an app's own scheme the host means nothing, so it is hidden. */
function destinationOf(uri: string): string {
  const { protocol, host } = new URL(uri);
  if (protocol === 'https:') return host;
  if (isLoopbackRedirect(uri)) return `${host}, a program on this device`;
  return `the app on this device that opens ${protocol}// links`;
}

/** Every client gets a warning, because anyone can register or publish a client under any name. */
function warningAbout(redirectUri: string): string {
  return redirectUri.startsWith('https:')
    ? 'An app can give itself any name, so check where it sends you back to.'
    : 'Any program on this device could use this name.';
}

function narrowingChoices(services: Shown['services']) {
  const skills = services.flatMap((service) => service.skills);
  const readOnly = skills.filter(isReadOnly).length;
  const choices = services.map(
    ({ id, skills: { length } }) =>
      html`<label class="choice">
        <input type="checkbox" name="service" value="${id}" />
        ${id} <span class="dimmed">${countOf(length, 'skill')}</span>
      </label>`,
  );
  return html`<label class="choice">
      <input type="checkbox" name="readOnly" />
      Only read-only skills <span class="dimmed">${readOnly} of ${skills.length}</span>
    </label>
    ${
      services.length > 1 &&
      html`<fieldset>
        <legend>Only these services <span class="dimmed">Choose none to allow all</span></legend>
        <div class="choices">${choices}</div>
      </fieldset>`
    }`;
}

export function consentPage(snapshot: Snapshot, shown: Shown) {
  const { client, redirectUri, person, plan, services } = shown;
  const facts = {
    'Published by': client.publisher,
    'Sends you back to': destinationOf(redirectUri),
    Account: person.account,
    'Signed in as': person.subject === person.account ? undefined : person.subject,
    Plan: plan ?? 'None yet',
  };
  const rows = Object.entries(facts).map(
    ([term, value]) =>
      value &&
      html`<dt>${term}</dt>
        <dd>${value}</dd>`,
  );
  const body = html`<p>
      <strong><bdi>${client.name}</bdi></strong> wants to use ${snapshot.name} for you. Its calls
      count against your account, and it can read your tasks. You can revoke this in the
      <a href="${browserPathOf(snapshot, PORTAL_PATHS.home)}">portal</a>.
    </p>
    <dl class="facts">${rows}</dl>
    <p class="notice warning">
      ${warningAbout(redirectUri)} Go on only if you started this yourself, just now.
    </p>
    <form class="stack" method="post" action="${browserPathOf(snapshot, OAUTH_PATHS.consent)}">
      <input type="hidden" name="request" value="${shown.encrypted}" />
      ${narrowingChoices(services)}
      <div class="actions">
        <button name="decision" value="deny">Deny</button>
        <button name="decision" value="allow" class="primary">Allow</button>
      </div>
    </form>
    <form method="post" action="${browserPathOf(snapshot, PORTAL_PATHS.signOut)}">
      <input type="hidden" name="next" value="${shown.url}" />
      <button class="link">Use another account</button>
    </form>`;
  return { title: `Connect ${client.name}?`, body, redirectsAway: true };
}

/** For a bad request. `back` takes the error to the client, if its redirect URI is a registered one. */
export function faultPage({ code, message }: OAuthError, back: string | undefined) {
  const body = html`<p>The app sent a request that cannot be used. Nothing was shared with it.</p>
    <p class="notice error"><code>${code}</code>: ${message}.</p>
    ${back && html`<p><a href="${back}">Go back to ${destinationOf(back)}</a></p>`}`;
  return { status: 400, title: 'The app cannot connect', body };
}
