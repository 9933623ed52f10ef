import type { FastifyReply } from 'fastify';
import type { Snapshot } from '../../catalog/snapshot.js';
import { PORTAL_PATHS } from '../../contract/portal.js';
import { signInEntries } from '../../identity/people/issuer-sign-in.js';
import { html } from './html.js';
import { browserPathOf, sendPage } from './page.js';

/** For each way in which a sign-in fails, its status and what the person is told. */
const FAILURES = {
  key: [401, 'That API key was not accepted. Check that it is complete and has not ended.'],
  stale: [400, 'That sign-in took too long, or began in another browser. Try again.'],
  denied: [403, 'The sign-in was canceled, or your identity provider did not allow it.'],
  refused: [403, 'Your identity provider gave an answer that does not allow you to sign in here.'],
  unavailable: [503, 'Your identity provider cannot be reached just now. Try again in a moment.'],
} as const;

export type Failure = keyof typeof FAILURES;

export function sendSignInPage(
  reply: FastifyReply,
  snapshot: Snapshot,
  next: string,
  failure?: Failure,
): void {
  const [status, problem] = failure ? FAILURES[failure] : [];
  const nextField = html`<input type="hidden" name="next" value="${next}" />`;
  const buttons = signInEntries(snapshot).map(({ name, issuer }) => {
    const label = `Sign in with ${name ?? new URL(issuer).host}`;
    return html`<button name="issuer" value="${issuer}">${label}</button>`;
  });
  // This form names the host, because the issuer sends the browser back to that one.
  const issuers = html`<p class="divider">or</p>
    <form class="stack" action="${snapshot.publicUrl + PORTAL_PATHS.signInAtIssuer}">
      ${nextField} ${buttons}
    </form>`;
  const body = html`${problem && html`<p class="notice error" role="alert">${problem}</p>`}
    <form class="stack" method="post" action="${browserPathOf(snapshot, PORTAL_PATHS.signIn)}">
      ${nextField}
      <div>
        <label for="key">API key</label>
        <input id="key" name="key" type="password" placeholder="ost_…" required autofocus />
      </div>
      <button class="primary">Continue</button>
    </form>
    ${buttons.length > 0 && issuers}`;
  sendPage(reply, snapshot, { title: 'Sign in', body, status, redirectsAway: true });
}
