// Package sops recognises files that sops encrypted, and decrypts them in memory
// by running the sops program, whose library would bring every cloud's SDK. It
// opens no file, and reaches the network only as that program does for a key.
package sops

import (
	"bytes"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/berth-k8s/berth/internal/source/document"
)

// marker starts every encrypted value.
const marker = "ENC[AES256_GCM,"

var (
	ciphertext = regexp.MustCompile(`ENC\[AES256_GCM,data:([\w+/=]*),iv:[\w+/=]+,tag:[\w+/=]+,type:(\w+)\]`)
	// mac is in sops' metadata, in any format, even when the file is quoted in another.
	mac = regexp.MustCompile(`(?:\b|sops_)mac\\?"?\s*[:=]\s*\\?["']?ENC\[AES256_GCM,`)

	dotenvMAC  = regexp.MustCompile(`(?m)^sops_mac=ENC\[`)
	iniSection = regexp.MustCompile(`(?m)^\[sops\]$`)
)

// The formats, as sops names them.
const (
	formatYAML   = "yaml"
	formatJSON   = "json"
	formatDotenv = "dotenv"
	formatINI    = "ini"
	formatBinary = "binary"
)

// File is a file of which some part is encrypted.
type File struct{ parts []part }

// part is what one run of sops encrypted, or plain documents, which have no
// format. A file has several if it was joined from others, as by cat.
type part struct {
	format string
	text   string
	// documents are the values in YAML or JSON text.
	documents []any
	mac       string
}

// MayHold is false, and quickly, for a file with no encrypted value. UTF-16 hides the marker behind zero bytes.
func MayHold(data []byte) bool {
	return bytes.Contains(data, []byte(marker)) || bytes.IndexByte(data[:min(len(data), 4)], 0) >= 0
}

// Parse returns false for a file that there is nothing to decrypt in.
func Parse(name string, data []byte) (File, bool) {
	if !MayHold(data) {
		return File{}, false
	}
	text, _ := document.Text(data)
	switch {
	case !mac.MatchString(text):
		return File{}, false
	case dotenvMAC.MatchString(text):
		return File{[]part{{format: formatDotenv, text: text}}}, true
	case iniSection.MatchString(text):
		return File{[]part{{format: formatINI, text: text}}}, true
	}
	documents, findings := document.Split(name, []byte(text))
	var file File
	isEncrypted := false
	for _, d := range documents {
		value, _ := d.Value()
		next := partOf(name, d.Text(), value)
		isEncrypted = isEncrypted || next.format != ""
		if last := len(file.parts) - 1; last >= 0 && next.format == formatYAML && file.parts[last].mac == next.mac {
			file.parts[last].text += "---\n" + next.text
			file.parts[last].documents = append(file.parts[last].documents, value)
		} else {
			file.parts = append(file.parts, next)
		}
	}
	// A faulty separator is left for the file's reader to report.
	return file, isEncrypted && len(findings) == 0
}

func partOf(name, text string, value any) part {
	content, _ := value.(map[string]any)
	metadata, _ := content["sops"].(map[string]any)
	p := part{text: strings.TrimSuffix(text, "\n") + "\n", documents: []any{value}}
	p.mac, _ = metadata["mac"].(string)
	_, isBlob := content["data"].(string)
	switch {
	case p.mac == "" || DecryptsInCluster(content):
		p.mac = ""
	case !strings.HasPrefix(strings.TrimSpace(text), "{"):
		p.format = formatYAML
	case isBlob && len(content) == 2 && !strings.EqualFold(filepath.Ext(name), ".json"):
		p.format = formatBinary
	default:
		p.format = formatJSON
	}
	return p
}

// DecryptsInCluster reports whether an object is meant to be applied encrypted, for an operator that holds the key.
func DecryptsInCluster(object map[string]any) bool {
	kind, _ := object["kind"].(string)
	return strings.HasSuffix(kind, "SopsSecret")
}

// IsStray reports whether text holds an encrypted value that nobody can decrypt,
// because the metadata of its file is not with it.
func IsStray(text string) bool {
	return strings.Contains(text, marker) && ciphertext.MatchString(text) && !mac.MatchString(text)
}

// join puts a file together again. Only documents come in several parts.
func join(texts []string) []byte {
	for i := range len(texts) - 1 {
		texts[i] = strings.TrimSuffix(texts[i], "\n") + "\n---\n"
	}
	return []byte(strings.Join(texts, ""))
}
