import type { Overview } from '../contract';
import { Card, Time } from '../parts';

export function Approvals({ approvals }: Pick<Overview, 'approvals'>) {
  if (approvals.length === 0) return null;
  return (
    <Card title="Waiting for approval">
      <p>
        An admin has to approve these calls. Once one is approved, ask your app to make it again.
      </p>
      <ul class="rows">
        {approvals.map(({ id, skill, createdAt, expiresAt }) => (
          <li key={id}>
            <h3>{skill}</h3>
            <p>
              Asked <Time at={createdAt} />. It lapses on <Time at={expiresAt} />.
            </p>
            <small>
              <code>{id}</code>
            </small>
          </li>
        ))}
      </ul>
    </Card>
  );
}
