import { Mark, Text, Title } from '@mantine/core';
import { Aside } from '../../components/text';
import { MASKED, UNSEEN, withUnseenEscaped, type Section } from '../../contract';
import classes from './request.module.css';

const NOTABLE = new RegExp(`(${MASKED.replace(/\W/g, '\\$&')}|(?:${UNSEEN.source}){1,1000})`, 'u');
// Past this many pieces, the rest of a text is escaped but not highlighted.
const MOST_PIECES = 1000;

/** A caller's text, with masks and unseen characters highlighted. */
function Revealed({ text }: { text: string }) {
  const pieces = text.split(NOTABLE).map(withUnseenEscaped);
  const first = pieces.slice(0, MOST_PIECES);
  return (
    <bdi>
      {first.map((piece, at) => (at % 2 === 1 ? <Mark key={at}>{piece}</Mark> : piece))}
      {pieces.slice(MOST_PIECES).join('')}
    </bdi>
  );
}

export function RequestSection({ title, fields }: Section) {
  return (
    <div>
      <Title order={3} fz="xs" c="dimmed" mb={4}>
        {title}
      </Title>
      {fields.length === 0 && <Aside>None</Aside>}
      {fields.map(({ depth, label, value = '' }, index) => (
        <div key={index} className={classes.field}>
          <Text size="sm" fw={600} className={classes.label} style={{ '--depth': depth }}>
            <Revealed text={label} />
          </Text>
          <div className="prose">
            <Revealed text={value} />
          </div>
        </div>
      ))}
    </div>
  );
}
