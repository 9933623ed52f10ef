import { NativeSelect, TextInput } from '@mantine/core';
import { useState, type SyntheticEvent } from 'react';
import { parseTimestamp } from '../contract';
import { DAY, toWallClock, useZone, zoneName } from '../time';
import { useRefusal } from './fields';

interface TimeInputProps {
  label: string;
  required?: boolean;
  /** Why the form cannot take this time, although it is a valid one. */
  problem?: string | false;
  /** The timestamp to start with. */
  initial: string;
  onChange: (timestamp: string) => void;
}

export function TimeInput({ label, required, problem, initial, onChange }: TimeInputProps) {
  const { zone } = useZone();
  const [defaultValue] = useState(() => toWallClock(initial, zone));
  const [isUnreadable, setIsUnreadable] = useState(false);
  const refusal = useRefusal(isUnreadable ? 'Enter a whole date and time.' : problem);

  function read({ currentTarget: { value, validity } }: SyntheticEvent<HTMLInputElement>) {
    const timestamp = parseTimestamp(value, zone)?.toISOString() ?? '';
    setIsUnreadable(timestamp === '' && (value !== '' || validity.badInput));
    onChange(timestamp);
  }

  return (
    <TextInput
      {...refusal}
      required={required}
      type="datetime-local"
      max="9999-01-01T00:00"
      label={`${label} (${zoneName(zone)})`}
      withAsterisk={false}
      defaultValue={defaultValue}
      onChange={read}
      // The browser reports no change when a half-typed time is cleared.
      onKeyUp={isUnreadable ? read : undefined}
    />
  );
}

const LENGTHS = [
  { value: '', label: 'Never' },
  { value: '1h', label: 'In 1 hour' },
  { value: '1d', label: 'In 1 day' },
  { value: '7d', label: 'In 7 days' },
  { value: '14d', label: 'In 14 days' },
  { value: '30d', label: 'In 30 days' },
];
const CHOSEN = 'chosen';

/** `value` is empty for no end, a length such as 14d, or a timestamp. */
export function EndInput({ value, onChange }: { value: string; onChange: (end: string) => void }) {
  const isChosen = !LENGTHS.some((length) => length.value === value);
  const tomorrow = () => new Date(Date.now() + DAY).toISOString();
  return (
    <>
      <NativeSelect
        label="Ends"
        data={[...LENGTHS, { value: CHOSEN, label: 'At a chosen time' }]}
        value={isChosen ? CHOSEN : value}
        onChange={({ target }) => onChange(target.value === CHOSEN ? tomorrow() : target.value)}
      />
      {isChosen && (
        // A half-typed time must not turn into "never"; `required` holds the form until it is whole.
        <TimeInput label="End" required initial={value} onChange={(end) => end && onChange(end)} />
      )}
    </>
  );
}
