import { Button, Checkbox, Group, Menu, Table, Text, TextInput } from '@mantine/core';
import { IconPlus } from '@tabler/icons-react';
import { useState, type Dispatch, type SetStateAction } from 'react';
import { Sideways } from '../components/table';
import { Aside } from '../components/text';
import {
  formatMoney,
  formatUse,
  isSameKind,
  ofKind,
  overlay,
  type LimitKind,
  type Limits,
} from '../contract';
import { useSession } from '../session/session';
import {
  isCovered,
  isValid,
  kindName,
  kindsFor,
  limitsOf,
  rowOf,
  withRow,
  type Draft,
  type DraftRow,
  type Edits,
} from './draft';
import type { Target } from './target';

interface LimitListProps {
  target: Target;
  /** The limits that apply without this override, and a heading that names their source. */
  beneath: { limits: Limits | null; heading: string };
  /** Null if the pool is not available now. */
  inForce: Limits | null;
  draft: Draft;
  onChange: Dispatch<SetStateAction<Edits>>;
}

const RESULT_CELL = { bg: 'var(--inset-background)', pl: 10 };
const NO_LIMIT = 'No limit';

function sizeIn(limits: Limits, kind: LimitKind): string {
  const amount = ofKind(limits, kind)?.amount ?? Infinity;
  return amount === Infinity ? NO_LIMIT : formatMoney(formatUse(kind, amount));
}

function Result({ size, was = size }: { size: string; was: string | undefined }) {
  return (
    <div className="wrapped">
      <Text
        size="sm"
        lh={1.2}
        fw={was === size ? undefined : 700}
        c={size === NO_LIMIT ? 'dimmed' : undefined}
      >
        {size}
      </Text>
      {was !== size && <Aside>was {was.toLowerCase()}</Aside>}
    </div>
  );
}

interface RowProps extends LimitListProps {
  row: DraftRow;
  hasFocus: boolean;
}

function Row({ beneath, inForce, draft, onChange, row, hasFocus }: RowProps) {
  const inherited = beneath.limits;
  const { unit } = useSession().gateway;
  const name = kindName(row, unit);
  const own = limitsOf({ ...draft, rows: [row] }, unit);
  const isUnlimited = row.isUnlimited || isCovered(draft, row);
  const change = (changes: Partial<DraftRow>) =>
    onChange((edits) => withRow(edits, { ...row, ...changes }));
  return (
    <Table.Tr h={48}>
      <Table.Td className="wrapped" lh={1.2}>
        {name}
      </Table.Td>
      <Table.Td c="dimmed" className="wrapped">
        {inherited ? sizeIn(inherited, row) : '–'}
      </Table.Td>
      <Table.Td>
        <Group gap="xs" wrap="nowrap">
          <TextInput
            w={92}
            flex="none"
            aria-label={name}
            autoFocus={hasFocus}
            data-autofocus={hasFocus || undefined}
            inputMode={row.unit === 'cost' ? 'decimal' : 'numeric'}
            autoComplete="off"
            placeholder={isUnlimited ? '' : 'Not set'}
            disabled={isUnlimited}
            error={!isUnlimited && !isValid(row, unit)}
            value={isUnlimited ? '' : row.text}
            onChange={(event) => change({ text: event.target.value })}
            // People press Enter here to see the replay, so it must not submit the form.
            onKeyDown={(event) => event.key === 'Enter' && event.preventDefault()}
          />
          <Checkbox
            size="xs"
            label="Unlimited"
            aria-label={`Unlimited ${name.replace(/^C/, 'c')}`}
            checked={isUnlimited}
            disabled={isCovered(draft, row)}
            onChange={(event) => change({ isUnlimited: event.target.checked })}
          />
        </Group>
      </Table.Td>
      <Table.Td {...RESULT_CELL}>
        {own ? (
          <Result
            size={sizeIn(overlay(inherited ?? [], own), row)}
            was={inForce ? sizeIn(inForce, row) : undefined}
          />
        ) : (
          '–'
        )}
      </Table.Td>
    </Table.Tr>
  );
}

/** A table of each limit's inherited value, its override, and the result. */
export function LimitList(props: LimitListProps) {
  const { target, beneath, draft, onChange } = props;
  const { unit } = useSession().gateway;
  const [newest, setNewest] = useState<LimitKind>(draft.rows[0]!);
  const others = kindsFor(target.pool).filter((kind) => !ofKind(draft.rows, kind));

  function add(kind: LimitKind) {
    setNewest(kind);
    onChange((edits) => withRow(edits, rowOf(kind)));
  }

  return (
    <>
      <Sideways minWidth={500}>
        <Table aria-label="Limits" horizontalSpacing={6} verticalSpacing={5}>
          <Table.Thead>
            <Table.Tr>
              <Table.Th w={122}>Limit</Table.Th>
              <Table.Th w={84}>{beneath.heading}</Table.Th>
              <Table.Th w={198}>Override</Table.Th>
              <Table.Th {...RESULT_CELL}>Result</Table.Th>
            </Table.Tr>
          </Table.Thead>
          <Table.Tbody>
            {draft.rows.map((row) => (
              <Row
                key={kindName(row, unit)}
                {...props}
                row={row}
                hasFocus={isSameKind(row, newest)}
              />
            ))}
          </Table.Tbody>
        </Table>
      </Sideways>
      <Group justify="space-between">
        <Menu position="bottom-start" returnFocus={false} withinPortal={false}>
          <Menu.Target>
            <Button
              size="xs"
              variant="default"
              leftSection={<IconPlus size={14} />}
              disabled={others.length === 0}
            >
              Add a limit
            </Button>
          </Menu.Target>
          <Menu.Dropdown mah={300} style={{ overflowY: 'auto' }}>
            {others.map((kind) => (
              <Menu.Item
                key={kindName(kind, unit)}
                data-mantine-stop-propagation
                onClick={() => add(kind)}
              >
                {kindName(kind, unit)}
              </Menu.Item>
            ))}
          </Menu.Dropdown>
        </Menu>
        <Checkbox
          size="xs"
          label="Lift every limit that is not set here"
          checked={draft.liftsAll}
          onChange={({ target: { checked } }) =>
            onChange((edits) => ({ ...edits, liftsAll: checked }))
          }
        />
      </Group>
    </>
  );
}
