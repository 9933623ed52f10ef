import {
  ActionIcon,
  Button,
  Code,
  Group,
  NativeSelect,
  Stack,
  Text,
  TextInput,
} from '@mantine/core';
import { IconPlus, IconX } from '@tabler/icons-react';
import { useState } from 'react';
import { Dialog, type DialogProps } from '../components/dialog';
import type { WrittenCost } from '../contract';
import { useSession } from '../session/session';
import { ReplayPanel, useReplay } from './replay-panel';

const MOST_ACCOUNTS = 200;

type PriceRow = [path: string, price: string];

interface CostDraft {
  max: string;
  base: string;
  per: PriceRow[];
}

function draftOf(cost: WrittenCost = ''): CostDraft {
  if (typeof cost === 'string') return { max: '', base: cost, per: [] };
  return { ...cost, per: Object.entries(cost.per) };
}

function isRepeated(per: PriceRow[], index: number): boolean {
  const paths = per.map(([path]) => path.trim());
  return paths[index] !== '' && paths.indexOf(paths[index]!) < index;
}

/** Null until enough is typed. The gateway checks the rest, and says what is wrong. */
function costOf({ max, base, per }: CostDraft): WrittenCost | null {
  const prices = per.map(([path, price]): PriceRow => [path.trim(), price.trim()]);
  if (prices.length === 0) return base.trim() || null;
  if (max.trim() === '' || prices.flat().includes('')) return null;
  if (per.some((_, index) => isRepeated(per, index))) return null;
  return { max: max.trim(), base: base.trim() || '0', per: Object.fromEntries(prices) };
}

function asYaml(cost: WrittenCost): string {
  if (typeof cost === 'string') return `cost: ${cost}`;
  const prices = Object.entries(cost.per).map(([path, price]) => `    ${path}: ${price}`);
  return ['cost:', `  max: ${cost.max}`, `  base: ${cost.base}`, '  per:', ...prices].join('\n');
}

function CostFields(props: { draft: CostDraft; onChange: (draft: CostDraft) => void }) {
  const { draft, onChange } = props;
  const { unit } = useSession().gateway;
  const { max, base, per } = draft;
  const setPer = (rows: PriceRow[]) => onChange({ ...draft, per: rows });
  return (
    <>
      <Group grow>
        <TextInput
          label={`${unit} for each call`}
          data-autofocus
          inputMode="decimal"
          value={base}
          onChange={(event) => onChange({ ...draft, base: event.target.value })}
        />
        {per.length > 0 && (
          <TextInput
            label={`Most ${unit} for one call`}
            inputMode="decimal"
            value={max}
            onChange={(event) => onChange({ ...draft, max: event.target.value })}
          />
        )}
      </Group>
      {per.map(([path, price], index) => (
        <Group key={index} gap="xs" align="flex-end" wrap="nowrap">
          <TextInput
            flex={1}
            label={`Quantity ${index + 1}`}
            placeholder="usage.tokens"
            value={path}
            error={isRepeated(per, index) && 'This quantity already has a price.'}
            inputWrapperOrder={['label', 'error', 'input']}
            onChange={(event) => setPer(per.with(index, [event.target.value, price]))}
          />
          <TextInput
            w={130}
            label={`Price ${index + 1}`}
            placeholder="3/1000000"
            value={price}
            onChange={(event) => setPer(per.with(index, [path, event.target.value]))}
          />
          <ActionIcon
            size="input-sm"
            variant="default"
            aria-label={`Remove quantity ${index + 1}`}
            onClick={() => setPer(per.toSpliced(index, 1))}
          >
            <IconX size={16} />
          </ActionIcon>
        </Group>
      ))}
      <Group>
        <Button
          size="xs"
          variant="default"
          leftSection={<IconPlus size={14} />}
          onClick={() => setPer([...per, ['', '']])}
        >
          Add a quantity
        </Button>
      </Group>
    </>
  );
}

/** Shows what a plan's accounts would have paid at another price. Prices are set in the file. */
export function PriceTrial({ plan, onClose }: DialogProps & { plan: string }) {
  const { skills } = useSession().gateway;
  const [skill, setSkill] = useState(() => skills.find(({ cost }) => cost) ?? skills[0]!);
  const [draft, setDraft] = useState(() => draftOf(skill.cost));
  const [period, setPeriod] = useState('30d');
  const cost = costOf(draft);
  const trial = { plan, from: period, top: MOST_ACCOUNTS };
  const body = cost === null ? null : { ...trial, costs: { [skill.id]: cost } };
  const replay = useReplay(body);

  function choose(id: string) {
    const chosen = skills.find((candidate) => candidate.id === id)!;
    setSkill(chosen);
    setDraft(draftOf(chosen.cost));
  }

  return (
    <Dialog title={`Try a price on the plan ${plan}`} isWide onClose={onClose}>
      <Group align="stretch" gap="lg">
        <Stack w={448} maw="100%" gap="sm">
          <NativeSelect
            label="Skill"
            data={skills.map(({ id }) => id)}
            value={skill.id}
            onChange={(event) => choose(event.target.value)}
          />
          <CostFields draft={draft} onChange={setDraft} />
          <Text size="sm" c="dimmed">
            Past calls have only the quantities that the skill's cost named at the time. Nothing is
            changed here: to charge this price, on every plan, put it under the skill in the
            configuration file and reload.
          </Text>
          {cost !== null && replay.result && <Code block>{asYaml(cost)}</Code>}
        </Stack>
        <ReplayPanel subject="price" replay={body && replay} period={period} onPeriod={setPeriod} />
      </Group>
    </Dialog>
  );
}
