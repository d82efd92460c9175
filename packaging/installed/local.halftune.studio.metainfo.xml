<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>local.halftune.studio</id>
  <name>Halftune</name>
  <summary>Fine-tune image and language models</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <project_license>GPL-3.0-or-later</project_license>
  <description>
    <p>
      Give Halftune one model and a folder of photos or text, and it trains a LoRA or the whole model. It knows
      FLUX.2 klein, Z-Image, Krea 2, Anima, Qwen-Image and Stable Diffusion, and Qwen, Gemma, Llama and Mistral.
    </p>
    <p>Before the first start, run halftune-fetch-libtorch in a terminal. It downloads 3 GB.</p>
  </description>
  <launchable type="desktop-id">halftune-studio.desktop</launchable>
  <provides>
    <binary>halftune</binary>
    <binary>halftune-studio</binary>
  </provides>
  <content_rating type="oars-1.1"/>
</component>
