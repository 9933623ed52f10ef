import { useState } from 'preact/hooks';
import { request, useData } from '../api';
import type { OwnKey } from '../contract';
import { Card, Copyable, Failure, LastUse, Progress, Revocable, Time } from '../parts';

function NewKey({ onMade }: { onMade: () => void }) {
  const [name, setName] = useState('');
  const [state, setState] = useState<{ isBusy?: true; key?: string; error?: Error }>({});
  function create(event: Event) {
    event.preventDefault();
    setState({ isBusy: true });
    request<{ key: string }>('keys', { method: 'POST', body: JSON.stringify({ name }) }).then(
      ({ key }) => {
        setState({ key });
        setName('');
        onMade();
      },
      (error: Error) => setState({ error }),
    );
  }
  return (
    <Card title="New key">
      <p>
        A key lets a program call as you. It pauses if you stop signing in here, and works again
        when you do.
      </p>
      <form class="inline" onSubmit={create}>
        <div>
          <label for="name">What it is for</label>
          <input
            id="name"
            required
            maxLength={128}
            autocomplete="off"
            value={name}
            onInput={({ currentTarget }) => setName(currentTarget.value)}
          />
        </div>
        <button class="primary" disabled={state.isBusy}>
          Create key
        </button>
      </form>
      <Failure error={state.error} />
      {state.key && (
        <div class="notice good stack" role="status">
          <p>Copy your key now. It will not be shown again.</p>
          <Copyable text={state.key} what="the key" />
        </div>
      )}
    </Card>
  );
}

export function Keys() {
  const keys = useData<OwnKey[]>('keys');
  return (
    <>
      <NewKey onMade={keys.reload} />
      <Card title="Your keys">
        {keys.data?.length === 0 && <p class="dimmed">You have no keys.</p>}
        <ul class="rows">
          {keys.data?.map(({ id, name, createdAt, pausesAt, lastUsedAt }) => (
            <Revocable key={id} name={name ?? id} path={`keys/${id}`} onRevoked={keys.reload}>
              <p>
                Works until <Time at={pausesAt!} />, or longer if you sign in again.
              </p>
              <small>
                <code>{id}</code> was made <Time at={createdAt} />. <LastUse at={lastUsedAt} />
              </small>
            </Revocable>
          ))}
        </ul>
        <Progress of={keys} />
      </Card>
    </>
  );
}
