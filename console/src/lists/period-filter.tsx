import { Button, Divider, Input, Popover, SimpleGrid, Stack } from '@mantine/core';
import { useDisclosure } from '@mantine/hooks';
import { IconCalendar } from '@tabler/icons-react';
import { useId, useRef, useState, type Ref } from 'react';
import { parseTimestamp, startOf } from '../contract';
import { formatTime, startOfDayIn, useZone, type Zone } from '../time';
import type { Filters } from './filters';
import { TimeInput } from '../components/time-input';

interface Period {
  from?: string;
  to?: string;
}

function presets(zone: Zone): (Period & { label: string })[] {
  const dayStart = (later: number) => new Date(startOfDayIn(zone, later)).toISOString();
  const monthStart = (later: number) =>
    new Date(startOf('month', Date.now(), later)).toISOString().slice(0, 10);
  return [
    { label: 'Any time' },
    { label: 'Last 15 minutes', from: '15m' },
    { label: 'Last hour', from: '1h' },
    { label: 'Today', from: dayStart(0) },
    { label: 'Yesterday', from: dayStart(-1), to: dayStart(0) },
    { label: 'Last 24 hours', from: '24h' },
    { label: 'Last 7 days', from: '7d' },
    { label: 'Last 30 days', from: '30d' },
    { label: 'This month (UTC)', from: monthStart(0) },
    { label: 'Last month (UTC)', from: monthStart(-1), to: monthStart(0) },
  ];
}

/** The time as the gateway would parse it. Empty for a relative time such as 2h. */
function asTimestamp(written = ''): string {
  return parseTimestamp(written, 'utc')?.toISOString() ?? '';
}

function describe({ from, to }: Period, zone: Zone): string {
  const preset = presets(zone).find((period) => period.from === from && period.to === to);
  if (preset) return preset.label;
  const show = (written: string) =>
    asTimestamp(written) ? formatTime(asTimestamp(written), zone, 'minute') : written;
  if (from && to) return `${show(from)} to ${show(to)}`;
  return from ? `Since ${show(from)}` : `Before ${show(to ?? '')}`;
}

interface CustomPeriodProps {
  ref: Ref<HTMLFormElement>;
  applied: Period;
  onApply: (period: Period) => void;
}

function CustomPeriod({ ref, applied, onApply }: CustomPeriodProps) {
  const [from, setFrom] = useState(asTimestamp(applied.from));
  const [to, setTo] = useState(asTimestamp(applied.to));
  const isBackwards = Date.parse(from) > Date.parse(to);
  return (
    <form
      ref={ref}
      onSubmit={(event) => {
        event.preventDefault();
        onApply({ from, to });
      }}
    >
      <Stack gap="xs">
        <TimeInput label="From" initial={from} onChange={setFrom} />
        <TimeInput
          label="Before"
          initial={to}
          onChange={setTo}
          problem={isBackwards && 'This is earlier than the start.'}
        />
        <Button type="submit">Apply</Button>
      </Stack>
    </form>
  );
}

export function PeriodFilter({ filters }: { filters: Filters }) {
  const [isOpen, { open, close }] = useDisclosure();
  const { zone } = useZone();
  const id = useId();
  const shown = describe(filters.values, zone);

  const form = useRef<HTMLFormElement>(null);

  /** Leaving the popover applies times that were typed, or says what is wrong with them. */
  function leave() {
    const inputs = [...(form.current?.querySelectorAll('input') ?? [])];
    const isEdited = inputs.some(
      (input) => input.value !== input.defaultValue || !input.validity.valid,
    );
    if (isEdited) form.current!.requestSubmit();
    else close();
  }

  function apply({ from, to }: Period) {
    close();
    filters.set({ from, to });
  }

  return (
    <Input.Wrapper label="Period" id={id}>
      <Popover
        opened={isOpen}
        onDismiss={leave}
        closeOnEscape={false}
        position="bottom-start"
        shadow="md"
        trapFocus
        returnFocus
      >
        <Popover.Target>
          <Input
            id={id}
            component="button"
            aria-label={`Period: ${shown}`}
            pointer
            miw={160}
            leftSection={<IconCalendar size={16} />}
            onClick={isOpen ? leave : open}
          >
            {shown}
          </Input>
        </Popover.Target>
        <Popover.Dropdown aria-label="Period" onKeyDown={({ key }) => key === 'Escape' && close()}>
          <SimpleGrid cols={2} spacing={6} verticalSpacing={6}>
            {presets(zone).map(({ label, ...period }) => (
              <Button
                key={label}
                size="xs"
                variant={label === shown ? 'light' : 'default'}
                onClick={() => apply(period)}
              >
                {label}
              </Button>
            ))}
          </SimpleGrid>
          <Divider my="sm" />
          <CustomPeriod ref={form} applied={filters.values} onApply={apply} />
        </Popover.Dropdown>
      </Popover>
    </Input.Wrapper>
  );
}
