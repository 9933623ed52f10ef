import { useState } from 'preact/hooks';
import { usePages } from '../api';
import { describeCost, formatMoney, type Overview, type OwnSkill } from '../contract';
import { Card, Progress } from '../parts';

export function Skills({ overview }: { overview: Overview }) {
  const skills = usePages<OwnSkill>('skills');
  const [phrase, setPhrase] = useState('');
  const matches = skills.data?.filter(({ id, description }) =>
    `${id} ${description}`.toLowerCase().includes(phrase.trim().toLowerCase()),
  );
  return (
    <Card title="What you may use, and its price">
      <input
        type="search"
        aria-label="Find a skill"
        placeholder="Find a skill"
        onInput={({ currentTarget }) => setPhrase(currentTarget.value)}
      />
      {matches?.length === 0 && (
        <p class="dimmed">{phrase ? 'No skill matches.' : 'Your plan includes no skills.'}</p>
      )}
      <ul class="rows">
        {matches?.map(({ id, description, pool, cost, price }) => (
          <li key={id}>
            <div class="spread">
              <h3>{id}</h3>
              <p>
                {typeof price !== 'string' && cost !== '0' && 'Up to '}
                {cost === '0' ? 'No charge' : `${formatMoney(cost, overview.unit)} a call`}
              </p>
            </div>
            <p class="dimmed lines">{description}</p>
            {typeof price !== 'string' && <small>Costs {describeCost(price, overview.unit)}</small>}
            <small>Counts in the {pool} pool</small>
          </li>
        ))}
      </ul>
      <Progress of={skills} />
      {skills.more && <button onClick={skills.more}>Show more skills</button>}
    </Card>
  );
}
