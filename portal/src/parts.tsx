// The small pieces that several views use.

import type { ComponentChildren } from 'preact';
import { useId, useState } from 'preact/hooks';
import { request, type Loaded } from './api';

export type Tone = 'good' | 'warning' | 'error' | 'plain';

export function Card({ title, children }: { title: string; children: ComponentChildren }) {
  const id = useId();
  return (
    <section class="card stack" aria-labelledby={id}>
      <h2 id={id}>{title}</h2>
      {children}
    </section>
  );
}

export function Failure({ error }: { error?: Error }) {
  if (!error) return null;
  return (
    <p class="notice error" role="alert">
      {error.message}
    </p>
  );
}

/** Says that data is on its way, or why it did not come. */
export function Progress({ of: { data, error, reload } }: { of: Loaded<unknown> }) {
  if (error) {
    return (
      <div class="notice error spread" role="alert">
        <p>{error.message}</p>
        <button onClick={reload}>Try again</button>
      </div>
    );
  }
  return data ? null : (
    <p class="dimmed" role="status" aria-label="Loading">
      Loading…
    </p>
  );
}

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });

/** A moment, in the reader's own time zone. */
export function Time({ at }: { at: string | number }) {
  const date = new Date(at);
  return (
    <time dateTime={date.toISOString()} title={date.toISOString()}>
      {TIME.format(date)}
    </time>
  );
}

export function LastUse({ at }: { at: string | null }) {
  return at ? (
    <>
      Last used <Time at={at} />.
    </>
  ) : (
    <>Not used yet.</>
  );
}

export function Status({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return <span class={`status ${tone}`}>{children}</span>;
}

/** `what` completes the button's name for a screen reader, as in "Copy the address". */
export function Copyable({ text, what }: { text: string; what: string }) {
  const [copied, setCopied] = useState<string>();
  const copy = () => void navigator.clipboard.writeText(text).then(() => setCopied(text));
  return (
    <div class="copyable">
      <pre>{text}</pre>
      {/* A browser has no clipboard for a page that came over plain HTTP. */}
      {isSecureContext && (
        <button aria-label={`Copy ${what}`} onClick={copy} onBlur={() => setCopied(undefined)}>
          {copied === text ? 'Copied' : 'Copy'}
        </button>
      )}
    </div>
  );
}

interface RevocableProps {
  name: string;
  path: string;
  onRevoked: () => void;
  children: ComponentChildren;
}

/** A row for a grant or a key. Revoking cannot be undone, so its button asks first. */
export function Revocable({ name, path, onRevoked, children }: RevocableProps) {
  const [error, setError] = useState<Error>();
  function revoke() {
    if (!confirm(`Revoke ${name}? It will stop working at once.`)) return;
    request(path, { method: 'DELETE' }).then(onRevoked, setError);
  }
  return (
    <li class="stack">
      <div class="spread">
        <div>
          <h3>
            <bdi>{name}</bdi>
          </h3>
          {children}
        </div>
        <button class="danger" aria-label={`Revoke ${name}`} onClick={revoke}>
          Revoke
        </button>
      </div>
      <Failure error={error} />
    </li>
  );
}
