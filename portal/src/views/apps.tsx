import { useData } from '../api';
import type { GrantView } from '../contract';
import { Card, LastUse, Progress, Revocable, Time } from '../parts';

function describeScope({ readOnly, services, resource }: GrantView): string {
  const service = /^\/mcp\/(.+)/.exec(resource)?.[1];
  const names = service ? [service] : services;
  const skills = readOnly ? 'read-only skills' : 'skills';
  return names ? `May use the ${skills} of ${names.join(', ')}.` : `May use all your ${skills}.`;
}

/** An app chooses its own name, so this helps to tell two of one name apart. */
function describeOrigin({ client }: GrantView): string {
  const isDocument = client.startsWith('http');
  return isDocument ? `Published by ${new URL(client).host}.` : 'It registered itself.';
}

export function Apps() {
  const grants = useData<GrantView[]>('grants');
  return (
    <Card title="Apps that you have allowed">
      {grants.data?.length === 0 && (
        <p>
          You have allowed no app yet. <a href="#connect">Connect one</a>.
        </p>
      )}
      <ul class="rows">
        {grants.data?.map((grant) => (
          <Revocable
            key={grant.id}
            name={grant.clientName}
            path={`grants/${grant.id}`}
            onRevoked={grants.reload}
          >
            <p>
              {describeScope(grant)} {describeOrigin(grant)}
            </p>
            <small>
              Allowed <Time at={grant.createdAt} />
              {grant.until && (
                <>
                  , until <Time at={grant.until} />
                </>
              )}
              . <LastUse at={grant.lastUsedAt} />
            </small>
          </Revocable>
        ))}
      </ul>
      <Progress of={grants} />
    </Card>
  );
}
