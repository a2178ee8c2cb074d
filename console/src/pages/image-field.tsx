import { useLoad } from "../state/load.ts";
import { useSession } from "../state/session.ts";
import { TextField } from "../ui/form.tsx";

export function ImageField(input: { placeholder?: string; defaultValue?: string }) {
  const { glac } = useSession();
  const images = useLoad((signal) => glac.images.list({ signal }).all(), []);
  return (
    <TextField
      name="image"
      label="Image"
      hint="One that this server has, or any reference, such as python:3.13-slim."
      suggestions={images.value?.map(({ name }) => name) ?? []}
      {...input}
    />
  );
}
